// The one way to load something for the page, to show that it failed, and to try it again.

import { isOutage } from "./api.js";

const FIRST_WAIT_MS = 2000;
const LONGEST_WAIT_MS = 15_000;
/** The loads that failed, each as what starts it again. @type {Set<{ again: () => void, outage: boolean }>} */
const failures = new Set();
let wait = FIRST_WAIT_MS;
/** @type {number | null} */
let timer = null;

/**
 * Runs `task` and hands its outcome to `done` or `failed`, unless it is no longer `wanted`. It never throws for the task.
 * A failed task runs again on `retryFailed()`, and by itself after an outage. So it may only read, never write.
 * @template T
 * @param {() => Promise<T>} task
 * @param {{ done: (value: T) => unknown, failed?: (error: Error) => unknown, wanted?: () => boolean }} handlers
 * @returns {Promise<void>} Settles after the first try.
 */
export function load(task, handlers) {
  const { done, failed, wanted = () => true } = handlers;
  return task().then(
    (value) => {
      if (wanted()) done(value);
    },
    (error) => {
      if (!wanted()) return;
      const outage = isOutage(error);
      failures.add({ again: () => wanted() && load(task, handlers), outage });
      if (outage) timer ??= setTimeout(retryOutages, wait);
      failed?.(error);
    },
  );
}

/** Starts every failed load again. Any "Try again" calls this, since what broke one thing has usually broken others. */
export function retryFailed() {
  wait = FIRST_WAIT_MS;
  retry([...failures]);
}

function retryOutages() {
  wait = Math.min(1.5 * wait, LONGEST_WAIT_MS);
  retry([...failures].filter(({ outage }) => outage));
}

/** @param {{ again: () => void, outage: boolean }[]} chosen */
function retry(chosen) {
  clearTimeout(timer ?? undefined);
  timer = null;
  for (const failure of chosen) {
    failures.delete(failure);
    failure.again();
  }
}

addEventListener("online", retryFailed);
