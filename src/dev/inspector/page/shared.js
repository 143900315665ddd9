// What the list and the chosen request both need.

/** The router has answered, with a refusal whose message is meant for the reader. */
export class Refusal extends Error {}

/**
 * @param {string} path
 * @param {string} [method]
 */
export async function call(path, method = "GET") {
  const response = await fetch(new URL(path, import.meta.url), { method });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}

/** @param {ExchangeSummary} exchange */
export function tone({ status, failure }) {
  if (status === null) return failure ? "warn" : "idle";
  if (status >= 500) return "bad";
  return status >= 400 ? "warn" : "good";
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}

/**
 * The parts that are there, in one line.
 * @param {(string | false | null)[]} parts
 */
export function line(parts) {
  return parts.filter(Boolean).join(" · ");
}
