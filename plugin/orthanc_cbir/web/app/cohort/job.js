// Works through a cohort a few cases at a time, so that no request holds the server for long.

/** @typedef {{ signal: AbortSignal, advanced: (done: number) => void }} Job */

const AT_A_TIME = 3;
/** Drawing the progress for every case would cost more than some tasks do. */
const TOLD_EVERY_MILLISECONDS = 400;

/**
 * Runs `task` for each item. After a failure or a cancel it starts no more, and rejects once those under way have ended.
 * @template T, R
 * @param {T[]} items
 * @param {(item: T) => Promise<R>} task
 * @param {Job} job
 * @returns {Promise<R[]>} In the order of the items
 */
export async function forEach(items, task, { signal, advanced }) {
  /** @type {R[]} */
  const results = [];
  /** @type {unknown[]} */
  const failures = [];
  const waiting = items.entries();
  let done = 0;
  async function work() {
    for (const [place, item] of waiting) {
      if (signal.aborted || failures.length) return;
      results[place] = await task(item);
      done++;
    }
  }
  const telling = setInterval(() => advanced(done), TOLD_EVERY_MILLISECONDS);
  await Promise.all(Array.from({ length: AT_A_TIME }, () => work().catch((error) => failures.push(error))));
  clearInterval(telling);
  signal.throwIfAborted();
  if (failures.length) throw failures[0];
  return results;
}

/**
 * Turns the refusal of one case into null. Any other failure must end the job, or the cohort would have holes.
 * @param {any} error
 */
export function ifRefused(error) {
  if ([403, 404, 422].includes(error.status)) return null;
  throw error;
}
