// Keys that work anywhere, except where they would type or where a nearer part has taken them.

const TYPING = "textarea, select, dialog, #report form, input:not([type=checkbox])";

export function watchShortcuts(shortcuts) {
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.target.closest?.(TYPING)) {
      if (event.key === "Escape" && event.target.closest("#filters, .viewer")) event.target.blur();
      return;
    }
    const action = shortcuts[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
