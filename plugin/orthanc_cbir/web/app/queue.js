// The server admits few requests at a time, so pictures wait their turn here.

export const ON_SCREEN = 0;
export const THUMBNAIL = 1;
export const AHEAD = 2;

// The last place is kept for the slice on screen.
const PLACES = [4, 3, 2];
/** @type {(() => Promise<void>)[][]} */
const waiting = [[], [], []];
let running = 0;

/**
 * @template T
 * @param {number} priority
 * @param {() => Promise<T>} task
 * @returns {Promise<T>}
 */
export function queued(priority, task) {
  return new Promise((resolve, reject) => {
    waiting[priority].push(() => task().then(resolve, reject));
    advance();
  });
}

function advance() {
  const line = waiting.find((tasks, priority) => tasks.length && running < PLACES[priority]);
  if (!line) return;
  running++;
  line.shift()?.().finally(() => {
    running--;
    advance();
  });
  advance();
}
