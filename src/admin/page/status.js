// The status page. It polls status.json, and every URL is relative, so that it works under any path prefix.

import { fill, find, list, listFacts } from "./dom.js";
import { History, sum } from "./history.js";
import { cardId, describe, healthOf, showRoute } from "./routes.js";
import { ago, causeTitle, clock, counted, NONE, number, percent, period, perSecond } from "./words.js";

/** @import { Failure, Report } from "./report" */
/** @typedef {{ tone: string, title: string, text: string }} Notice */

const POLL_MS = 1000;
const PATIENCE_MS = 5000;

const history = new History();
/** @type {Report | undefined} */
let latest;
/** @type {number | undefined} Where the pointer is on a chart, from 0 to 1. All charts show that moment. */
let cursor;

/** @param {string} url */
async function getJson(url) {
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

function poll() {
  getJson("status.json")
    .then(showReport, showUnreachable)
    .finally(() => setTimeout(poll, POLL_MS));
}

/** @param {Report} report */
function showReport(report) {
  latest = report;
  history.add(report);
  find("main").hidden = false;
  showLink(true);
  showNotices(noticesOf(report));
  showSummary(report);
  showRoutes(report);
  showFailures(report);
  showConfiguration(report);
}

/** @param {Error} error */
function showUnreachable(error) {
  const since = latest ? ` What you see is from ${clock(latest.nowMs)}.` : "";
  showLink(false);
  showNotices([{ tone: "bad", title: "Cannot reach the router", text: `Got ${error.message}; still trying.${since}` }]);
  document.title = "Unreachable · internal-router";
}

/** @param {boolean} isLive */
function showLink(isLive) {
  fill(document, { "#link": isLive ? "Live" : "Unreachable" });
  find("#link").dataset.tone = isLive ? "good" : "bad";
  find("main").classList.toggle("frozen", !isLive);
}

/** @param {Report} report */
function noticesOf({ config, draining, droppedLogLines }) {
  /** @type {Notice[]} */
  const notices = [];
  if (config.error) {
    const title = "The last reload failed. The router keeps its last good configuration, but a restart would fail";
    notices.push({ tone: "bad", title, text: config.error });
  }
  if (draining) {
    notices.push({ tone: "warn", title: "Shutting down", text: "Open requests and streams are being finished." });
  }
  if (droppedLogLines > 0) {
    const text = `Standard output was too slow for ${counted(droppedLogLines, "line")} since the router started.`;
    notices.push({ tone: "warn", title: "Log lines were dropped", text });
  }
  return notices;
}

/** @param {Notice[]} notices */
function showNotices(notices) {
  list(
    find("#notices"),
    "notice",
    notices,
    (notice) => notice.title,
    (element, { tone, title, text }) => {
      element.dataset.tone = tone;
      fill(element, { strong: `${title}.`, span: text });
    },
  );
}

/** @param {Report} report */
function showSummary({ routes, nowMs, version, connections, residentBytes, memory }) {
  const states = routes.map((route) => ({ ...healthOf(route, history.points(route.name), nowMs), name: route.name }));
  const troubled = states.filter(({ tone }) => tone === "bad" || tone === "warn");
  const worst = ["bad", "warn", "good"].find((tone) => states.some((state) => state.tone === tone)) ?? "idle";
  const shortage = memory.pressure === "calm" ? "" : ` (${memory.pressure})`;
  const attention = `${counted(troubled.length, "route")} ${troubled.length === 1 ? "needs" : "need"} attention`;
  const points = routes.flatMap((route) => history.points(route.name).slice(-1));
  const rate = points.length > 0 ? sum(points.map((point) => point.rate)) : undefined;
  const served = sum(routes.flatMap((route) => route.counts?.byClass ?? []));

  document.title = troubled.length > 0 ? `${attention} · internal-router` : "internal-router";
  find("#summary").dataset.tone = worst;
  fill(document, {
    ".version": version,
    ".headline": troubled.length > 0 ? attention : worst === "good" ? "Traffic is flowing" : "All quiet",
    ".subline": troubled.length > 0 ? "" : `${counted(served, "request")} since the router started`,
    ".total-rate": perSecond(rate),
    ".total-errors": percent(rate ? sum(points.map((point) => point.serverErrors)) / rate : undefined),
    ".connections": connections.toLocaleString("en"),
    ".cpu": percent(history.cores),
    ".memory": residentBytes === null ? NONE : `${number(residentBytes / 2 ** 20)} MiB${shortage}`,
  });
  list(
    find("#troubled"),
    "shortcut",
    troubled,
    ({ name }) => name,
    (link, { name, text, tone }) => {
      const label = `${name}: ${text}`;
      if (link.textContent !== label) link.textContent = label;
      link.dataset.tone = tone;
      link.setAttribute("href", `#${cardId(name)}`);
    },
  );
}

/** @param {Report} report */
function showRoutes({ routes, nowMs }) {
  const view = { endMs: nowMs, spanMs: history.spanMs(nowMs), cursor };
  const span = cursor === undefined ? `last ${period(view.spanMs)}` : `values of ${ago((1 - cursor) * view.spanMs)}`;
  fill(document, { "#span": span });
  list(
    find("#routes"),
    "route",
    routes.toSorted((one, other) => Number(other.hasUpstream) - Number(one.hasUpstream)),
    (route) => route.name,
    (card, route) => showRoute(card, route, history.points(route.name), view),
  );
}

/** @param {Report} report */
function showFailures({ recentFailures, nowMs }) {
  /** @param {Failure} failure */
  const keyOf = ({ route, cause, address }) => `${route} ${cause} ${address}`;
  find("#no-failures").hidden = recentFailures.length > 0;
  list(find("#failures"), "failure", recentFailures, keyOf, (row, failure) => {
    row.dataset.tone = failure.failed === "client" ? "idle" : "bad";
    find(".when", row).title = clock(failure.timeMs);
    fill(row, {
      ".status": String(failure.status),
      ".cause": causeTitle(failure.cause),
      ".route-name": failure.route,
      ".count": failure.count > 1 ? counted(failure.count, "time") : "",
      ".when": ago(nowMs - failure.timeMs),
      ".message": describe(failure),
      ".request": `${failure.method} ${failure.target}`,
      ".id": failure.requestId,
    });
  });
}

/** @param {Report} report */
function showConfiguration({ config, nowMs, startedMs, listening, workers }) {
  /** @param {number} timeMs */
  const moment = (timeMs) => `${clock(timeMs)} (${ago(nowMs - timeMs)})`;
  listFacts(find("#configuration"), [
    ["Source", config.source],
    ["Last reload", config.reloads > 0 ? `${moment(config.loadedMs)}, ${config.reloads} in all` : "none yet"],
    ["Started", moment(startedMs)],
    ["Listening", listening.join(", ")],
    ["Workers", String(workers)],
  ]);
}

/** @param {SubmitEvent} event */
async function explain(event) {
  event.preventDefault();
  const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
  const query = new URLSearchParams([...fields].map(([name, value]) => [name, String(value).trim()]));
  const answer = await getJson(`explain.json?${query}`).catch((error) => ({ lines: [["error", error.message]] }));
  listFacts(find("#answer"), answer.lines);
}

/** @param {PointerEvent} event */
function followPointer(event) {
  const plot = event.type === "pointermove" ? /** @type {Element} */ (event.target).closest(".plot") : null;
  const box = plot?.getBoundingClientRect();
  const place = box && (event.clientX - box.left) / box.width;
  if (place === cursor) return;
  cursor = place;
  if (latest) showRoutes(latest);
}

find("#question").addEventListener("submit", explain);
find("#routes").addEventListener("pointermove", followPointer);
find("#routes").addEventListener("pointerleave", followPointer);
poll();
