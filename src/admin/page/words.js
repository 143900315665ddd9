// Numbers, times and states, as people read them.

/** Stands for a figure that is not known. */
export const NONE = "–";

/** The states of src/health/verdict.rs. */
export const STATES = {
  idle: { tone: "idle", text: "Idle", meaning: "No request has gone there lately." },
  healthy: { tone: "good", text: "Healthy", meaning: "It answers promptly." },
  recovered: { tone: "info", text: "Recovered", meaning: "It was hung or failing not long ago, and answers again." },
  slow: { tone: "warn", text: "Slow", meaning: "It answers, but takes over a second." },
  degraded: { tone: "warn", text: "Degraded", meaning: "Some requests or addresses fail, and others do not." },
  hung: { tone: "bad", text: "Hung", meaning: "It takes requests, and answers none." },
  failing: { tone: "bad", text: "Failing", meaning: "It cannot be reached, or gives only errors." },
};

const twoDigits = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });
const threeDigits = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function number(value) {
  return (value < 100 ? twoDigits : threeDigits).format(value);
}

/** @param {number | undefined} value */
export function perSecond(value) {
  return value === undefined ? NONE : `${number(value)}/s`;
}

/** @param {number | undefined} share From 0 to 1. */
export function percent(share) {
  return share === undefined ? NONE : `${number(share * 100)}%`;
}

/** @param {number | undefined} ms */
export function latency(ms) {
  if (ms === undefined) return NONE;
  // Two digits alone would be up to 5% off, on top of the 6% of a bucket.
  const rounded = (/** @type {number} */ value) => Number(value.toPrecision(value < 1 ? 2 : 3));
  return ms < 1000 ? `${rounded(ms)} ms` : `${rounded(ms / 1000)} s`;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), 4);
  return `${Number((count / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export function period(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** @param {number} ms */
export function ago(ms) {
  return ms < 2000 ? "just now" : `${period(ms)} ago`;
}

/** @param {number} epochMs */
export function clock(epochMs) {
  return new Date(epochMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
