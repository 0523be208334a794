// Keys that work anywhere, except where they would type or where a nearer part has taken them.

const TYPING = "textarea, select, dialog, #report form, input:not([type=checkbox])";

/**
 * The keys work while `applies(element with the focus)`.
 * @param {Record<string, () => unknown>} shortcuts
 * @param {(focused: HTMLElement) => boolean} [applies]
 */
export function watchShortcuts(shortcuts, applies = () => true) {
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    const target = /** @type {HTMLElement} */ (event.target);
    if (target.closest?.(TYPING)) {
      if (event.key === "Escape" && target.closest("#filters, .viewer")) target.blur();
      return;
    }
    const action = shortcuts[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || !applies(target)) return;
    event.preventDefault();
    action();
  });
}
