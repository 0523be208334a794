// @ts-check
// What the user may do, so that the page offers nothing that would be refused.

import { get } from "./api.js";

/** @typedef {{ User?: string | null, Write: boolean, Administer: boolean }} Permissions */

/** @type {Promise<Permissions> | null} */
let asked = null;

/** Asked once. While there is no answer, nothing is permitted. @returns {Promise<Permissions>} */
export function permissions() {
  asked ??= get("cbir/permissions").catch(() => {
    asked = null;
    return { Write: false, Administer: false };
  });
  return asked;
}

/** Another token may be another user's. */
export function forgetPermissions() {
  asked = null;
}
