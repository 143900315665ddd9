// Recent failed and slow requests: the latest of each kind, or all that a search finds.

import { fill, find, holdsSelection, list } from "./dom.js";
import { getJson } from "./fetch.js";
import { ago, clock, counted, latency } from "./words.js";

/** @import { FoundRequests, FoundWebhooks, Report, Request, Webhook } from "./report" */

/**
 * @typedef {object} Row
 * @property {string} key
 * @property {string} tone
 * @property {number} timeMs
 * @property {Record<string, string>} texts By selector.
 * @property {string} [kind] The search that finds the others like it.
 */

const box = /** @type {HTMLInputElement} */ (find("#search"));
/** @type {Report | undefined} */
let latest;
/** @type {WeakMap<Element, Row>} */
const shownRows = new WeakMap();

/**
 * @param {Request} request
 * @param {string} key
 * @returns {Row}
 */
function requestRow(request, key) {
  const { upstream, address, message, cause, count } = request;
  const place = [...new Set([upstream, address])].filter(Boolean).join(" at ");
  const isLate = cause === "slow" || cause === "client_gone";
  return {
    key,
    tone: isLate ? "warn" : request.failed === "client" ? "idle" : "bad",
    timeMs: request.timeMs,
    kind: `route:${request.route} cause:${cause}`,
    texts: {
      ".status": String(request.status),
      ".cause": request.title,
      ".route-name": request.route,
      ".took": latency(request.responseMs),
      ".count": count > 1 ? counted(count, "time") : "",
      ".message": place ? `${place}: ${message}` : message,
      ".request": `${request.method} ${request.target}`,
      ".delivery": "",
      ".id": request.requestId,
    },
  };
}

const FATES = {
  delivered: { title: "Delivered webhook", tone: "good" },
  waiting: { title: "Waiting webhook", tone: "info" },
  refused: { title: "Refused webhook", tone: "bad" },
  uncertain: { title: "Uncertain webhook", tone: "warn" },
  lost: { title: "Lost webhook", tone: "bad" },
};

/**
 * @param {Webhook} webhook
 * @returns {Row}
 */
export function webhookRow(webhook) {
  const { fate, timeMs, requestId, route, source, delivery, event, hookId, repositoryId, status, message } = webhook;
  const origin = [event, hookId && `hook ${hookId}`, repositoryId && `repository ${repositoryId}`];
  return {
    key: `webhook ${timeMs} ${requestId} ${delivery}`,
    tone: FATES[fate].tone,
    timeMs,
    texts: {
      ".status": String(status),
      ".cause": FATES[fate].title,
      ".route-name": route,
      ".took": "",
      ".count": "",
      ".message": source ? `${source}: ${message}` : message,
      ".request": origin.filter(Boolean).join(", "),
      ".delivery": delivery ?? "",
      ".id": requestId,
    },
  };
}

/**
 * The reader is about to copy what is selected, so a newer request neither takes that row's place nor pushes it out.
 * @param {HTMLElement} parent
 * @param {Row[]} rows
 */
function keepingSelected(parent, rows) {
  const element = [...parent.children].find(holdsSelection);
  const selected = element && shownRows.get(element);
  if (!selected) return rows;
  return rows.filter((row) => row.key !== selected.key).toSpliced([...parent.children].indexOf(element), 0, selected);
}

/**
 * @param {HTMLElement} parent
 * @param {Row[]} rows
 * @param {number} nowMs
 */
export function showRows(parent, rows, nowMs) {
  list(
    parent,
    "failure",
    keepingSelected(parent, rows),
    (row) => row.key,
    (element, row) => {
      const { tone, timeMs, texts, kind } = row;
      shownRows.set(element, row);
      element.dataset.tone = tone;
      find(".when", element).title = clock(timeMs);
      find(".count", element).dataset.kind = kind ?? "";
      fill(element, { ...texts, ".when": ago(nowMs - timeMs) });
    },
  );
}

/** @param {Report} report */
export function showRequests(report) {
  latest = report;
  const query = box.value.trim();
  if (query) {
    search(query, report);
    return;
  }
  const rows = report.recentFailures.map((request) => requestRow(request, `${request.route} ${request.cause}`));
  showRows(find("#failures"), rows, report.nowMs);
  fill(document, { "#found": rows.length > 0 ? "" : "None since the router started." });
}

/**
 * @param {string} query
 * @param {Report} report
 */
async function search(query, { nowMs, startedMs }) {
  const parameters = new URLSearchParams({ q: query });
  const asked = Promise.all([getJson(`requests.json?${parameters}`), getJson(`webhooks.json?${parameters}`)]);
  /** @type {[FoundRequests, FoundWebhooks] | Error} */
  const answer = await asked.catch((error) => error);
  if (query !== box.value.trim()) return;
  if (answer instanceof Error) {
    showRows(find("#failures"), [], nowMs);
    fill(document, { "#found": `The search got ${answer.message}.` });
    return;
  }
  const [ofRequests, ofWebhooks] = answer;
  const requests = ofRequests.requests.map((request) => requestRow(request, `${request.timeMs} ${request.requestId}`));
  const rows = [...ofWebhooks.webhooks.map(webhookRow), ...requests].sort((one, other) => other.timeMs - one.timeMs);
  showRows(find("#failures"), rows, nowMs);
  const found = [
    ofRequests.found > 0 && counted(ofRequests.found, "request"),
    ofWebhooks.found > 0 && counted(ofWebhooks.found, "webhook"),
  ];
  const cut = ofRequests.found + ofWebhooks.found > rows.length ? `; these are the newest ${rows.length}` : "";
  const none = `This replica keeps nothing that matches. It started at ${clock(startedMs)}. Search the access log.`;
  const summary = rows.length > 0 ? `Found ${found.filter(Boolean).join(" and ")}${cut}.` : none;
  const gap = ofWebhooks.error ? ` The spool was not searched: ${ofWebhooks.error}.` : "";
  fill(document, { "#found": summary + gap });
}

/** The search is kept in the URL, so that it survives a reload and can be sent to someone. */
function followBox() {
  if (holdsSelection(find("#failures"))) getSelection()?.removeAllRanges();
  const url = new URL(location.href);
  url.search = box.value.trim() ? String(new URLSearchParams({ q: box.value.trim() })) : "";
  if (latest) showRequests(latest);
  history.replaceState(null, "", url);
}

box.value = new URLSearchParams(location.search).get("q") ?? "";
box.addEventListener("input", followBox);
find("#failures").addEventListener("click", (event) => {
  const { kind } = /** @type {HTMLElement} */ (event.target).dataset;
  if (!kind) return;
  box.value = kind;
  followBox();
});
