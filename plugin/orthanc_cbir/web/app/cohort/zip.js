// Writes a ZIP file (APPNOTE 4.3) without compression, which would gain nothing on JPEG pictures.

/** @typedef {{ content: Blob, checksum: number }} Packed A browser may keep a blob on disk */

const VERSION = 20;
const NAMES_IN_UTF8 = 0x800;
/** 1 January 1980, for every file. */
const DATE = 0x21;
const REMAINDERS = Uint32Array.from({ length: 256 }, (_, byte) => {
  for (let bit = 0; bit < 8; bit++) byte = byte & 1 ? 0xedb88320 ^ (byte >>> 1) : byte >>> 1;
  return byte;
});

/**
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @returns {Packed}
 */
export function packed(bytes) {
  let crc = -1;
  for (let at = 0; at < bytes.length; at++) crc = REMAINDERS[(crc ^ bytes[at]) & 0xff] ^ (crc >>> 8);
  return { content: new Blob([bytes]), checksum: ~crc >>> 0 };
}

/** @param {[string, Packed][]} files Fewer than 65,536, of less than 4 GiB in all */
export function zip(files) {
  /** @type {Blob[][]} */
  const [entries, directory] = [[], []];
  let offset = 0;
  for (const [path, { content, checksum }] of files) {
    const name = new TextEncoder().encode(path);
    const header = [VERSION, NAMES_IN_UTF8, 0, 0, DATE, ...long(checksum), ...long(content.size), ...long(content.size), name.length, 0];
    const entry = new Blob([shorts(...long(0x04034b50), ...header), name, content]);
    entries.push(entry);
    directory.push(new Blob([shorts(...long(0x02014b50), VERSION, ...header, 0, 0, 0, ...long(0), ...long(offset)), name]));
    offset += entry.size;
  }
  const listing = new Blob(directory);
  const end = shorts(...long(0x06054b50), 0, 0, files.length, files.length, ...long(listing.size), ...long(offset), 0);
  return new Blob([...entries, listing, end], { type: "application/zip" });
}

/** @param {number} value */
const long = (value) => [value & 0xffff, value >>> 16];

/** @param {number[]} values */
const shorts = (...values) => Uint8Array.from(values.flatMap((value) => [value & 0xff, value >>> 8]));
