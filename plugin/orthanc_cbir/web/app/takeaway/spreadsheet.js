// Rows as a CSV file in which text stays text.

const BYTE_ORDER_MARK = "\ufeff";

/** @param {unknown[][]} rows */
export function spreadsheet(rows) {
  return BYTE_ORDER_MARK + rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
}

/** An apostrophe keeps a formula from running, also where a spreadsheet splits cells at semicolons. @param {unknown} value */
function cell(value) {
  const text = String(value ?? "").replace(/\s+/g, " ").replace(/(^|;)(?=[ "]*[=+@-])/g, "$1'");
  return `"${text.replaceAll('"', '""')}"`;
}
