// The box that explains a path.

import { find, listFacts } from "./dom.js";
import { getJson } from "./fetch.js";

/** @import { Report } from "./report" */

/** @type {URLSearchParams | undefined} */
let question;
/** @type {number | undefined} */
let loadedMs;

async function ask() {
  const asked = question;
  const answer = await getJson(`explain.json?${asked}`).catch((error) => ({ lines: [["error", error.message]] }));
  if (asked === question) listFacts(find("#answer"), answer.lines);
}

/**
 * An answer that is on the page is always about the configuration in use.
 * @param {Report} report
 */
export function followConfiguration({ config }) {
  if (question && config.loadedMs !== loadedMs) ask();
  loadedMs = config.loadedMs;
}

find("#question").addEventListener("submit", (event) => {
  event.preventDefault();
  const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
  question = new URLSearchParams([...fields].map(([name, value]) => [name, String(value).trim()]));
  ask();
});
