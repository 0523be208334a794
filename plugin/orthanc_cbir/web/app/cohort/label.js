// Gives a cohort's studies an Orthanc label. The browser asks Orthanc itself, so the user's own rights decide.

import { get, request } from "../api.js";
import { counted } from "../format.js";
import { site } from "../login.js";
import { forEach, ifRefused } from "./job.js";

/** @import { Member } from "./cohort.js" */
/** @import { Job } from "./job.js" */

export const LABEL_PATTERN = "[A-Za-z0-9_\\-]{1,64}";

/** Whether this Orthanc has labels, and the user's profile, if any, may edit them. A site's filter can still refuse. */
export async function mayLabel() {
  try {
    if (!(await get("system")).HasLabels) return false;
    if (!(await site()).Profiles) return true;
    const { permissions } = await get("auth/user/profile");
    return permissions.includes("all") || permissions.includes("edit-labels");
  } catch {
    return false;
  }
}

/**
 * @param {string} label
 * @param {Member[]} members
 * @param {Job} job
 */
export async function setLabel(label, members, job) {
  let labelled = 0;
  /** @param {Member} member */
  const put = ({ Study }) => request(`studies/${Study}/labels/${encodeURIComponent(label)}`, { method: "PUT" }).then(() => ++labelled, ifRefused);
  const told = () => `The label ${label} was set on ${counted(labelled, "study", "studies")}.`;
  try {
    await forEach(members, put, job);
  } catch (error) {
    if (job.signal.aborted) return `Cancelled. ${told()}`;
    throw new Error(`${/** @type {Error} */ (error).message} ${told()}`, { cause: error });
  }
  const refused = members.length - labelled;
  return refused ? `${told()} Orthanc refused it for ${counted(refused, "study", "studies")}: deleted, or not yours to label.` : told();
}
