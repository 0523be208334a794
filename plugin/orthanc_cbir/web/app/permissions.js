// What the user may do, so that the page offers nothing that would be refused.

import { get } from "./api.js";

/** @typedef {{ User?: string | null, Write: boolean, Erase: boolean, Administer: boolean }} Permissions */

/** @type {Promise<Permissions> | null} */
let asked = null;

/** Asked once. While there is no answer, nothing is permitted. @returns {Promise<Permissions>} */
export function permissions() {
  asked ??= get("cbir/permissions").catch(() => {
    asked = null;
    return { Write: false, Erase: false, Administer: false };
  });
  return asked;
}

/** A new login may bring other permissions. */
export function forgetPermissions() {
  asked = null;
}
