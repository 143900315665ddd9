// Every URL is relative, so that the page works under any path prefix.

import { period } from "./words.js";

const PATIENCE_MS = 5000;

/** @param {string} url */
export async function getJson(url) {
  // A page that was opened as user:password@host may not fetch relative URLs as they are.
  const response = await fetch(new URL(url, location.origin + location.pathname), {
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch((error) => {
    throw new Error(error.name === "TimeoutError" ? `no answer in ${period(PATIENCE_MS)}` : "no connection");
  });
  const body = await response.json().catch(() => undefined);
  if (response.ok && body) return body;
  throw new Error(body?.error ?? `an unexpected reply with status ${response.status}`);
}
