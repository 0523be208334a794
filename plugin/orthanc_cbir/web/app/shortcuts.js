// Keys that work anywhere, except where they would type or where a nearer part has taken them.

const TYPING = "textarea, select, dialog, #report form, input:not([type=checkbox])";

/** The keys work while `applies(element with the focus)`. */
export function watchShortcuts(shortcuts, applies = () => true) {
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.target.closest?.(TYPING)) {
      if (event.key === "Escape" && event.target.closest("#filters, .viewer")) event.target.blur();
      return;
    }
    const action = shortcuts[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || !applies(event.target)) return;
    event.preventDefault();
    action();
  });
}
