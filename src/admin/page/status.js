// The status page. It polls status.json, and shows what the router has judged; it judges no route itself.

import { fill, find, list, listFacts } from "./dom.js";
import { followConfiguration } from "./explain.js";
import { getJson } from "./fetch.js";
import { History } from "./history.js";
import { showRequests } from "./requests.js";
import { cardId, needsAttention, showRoute } from "./routes.js";
import { showWebhooks, webhookConcerns } from "./webhooks.js";
import { ago, bytes, clock, counted, NONE, percent, period, perSecond, STATES } from "./words.js";

/** @import { Certificate, Report } from "./report" */
/** @typedef {{ tone: string, title: string, text: string }} Notice */

const POLL_MS = 1000;
/** With more routes than this, they go to the end of the page, so that the rest stays within reach. */
const FEW_ROUTES = 16;
const RESTART_NOTICE_MS = 300_000;
const EXPIRY_WARNING_MS = 14 * 86_400_000;

const history = new History();
/** @type {Report | undefined} */
let latest;
/** @type {number | undefined} Where the pointer is on a chart, from 0 to 1. All charts show that moment. */
let cursor;
/** @type {number | undefined} When the page last found another process behind its URL. */
let restartSeenMs;

function poll() {
  getJson("status.json")
    .then(showReport, showUnreachable)
    .finally(() => setTimeout(poll, POLL_MS));
}

/** @param {Report} report */
function showReport(report) {
  const isFirst = !latest;
  if (latest && latest.startedMs !== report.startedMs) restartSeenMs = report.nowMs;
  latest = report;
  history.add(report);
  find("main").hidden = false;
  showLink(true);
  showNotices(noticesOf(report));
  showSummary(report);
  showRoutes(report);
  showRequests(report);
  showWebhooks(report);
  showConfiguration(report);
  followConfiguration(report);
  if (report.inspector) import(new URL("inspector/inspector.js", location.origin + location.pathname).href);
  if (isFirst) arrange(report);
}

/**
 * The browser has looked for the URL's fragment before there was anything to find, so it is sent there again.
 * @param {Report} report
 */
function arrange({ routes }) {
  if (routes.length > FEW_ROUTES) find("main").append(find("#all-routes"));
  keepClearOfBar();
  if (location.hash) location.replace(location.hash);
  else if (location.search) find("#requests").scrollIntoView();
}

function keepClearOfBar() {
  document.documentElement.style.scrollPaddingTop = `${find("#bar").offsetHeight + 8}px`;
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
function noticesOf({ config, certificates, draining, droppedLogLines, nowMs, startedMs }) {
  /** @type {Notice[]} */
  const notices = [];
  if (config.error) {
    const title = "The last reload failed. The router keeps its last good configuration, but a restart would fail";
    notices.push({ tone: "bad", title, text: config.error });
  }
  // A certificate that lives for a day is always close to its end.
  const ending = certificates.filter((it) => it.expiresMs - nowMs < Math.min(EXPIRY_WARNING_MS, it.lifetimeMs / 5));
  if (ending.length > 0) {
    const hasExpired = ending.some((it) => it.expiresMs <= nowMs);
    const title = hasExpired ? "A certificate has expired" : "A certificate is about to expire";
    notices.push({ tone: hasExpired ? "bad" : "warn", title, text: expiries(ending, nowMs) });
  }
  if (restartSeenMs !== undefined && nowMs - restartSeenMs < RESTART_NOTICE_MS) {
    const text = `Counts and recent requests are those since ${clock(startedMs)}.`;
    notices.push({ tone: "info", title: "The router has restarted, or another replica answers", text });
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

/**
 * @param {Certificate[]} certificates
 * @param {number} nowMs
 */
function expiries(certificates, nowMs) {
  /** @param {Certificate} certificate */
  const line = ({ file, expiresMs }) =>
    `${file} ${expiresMs > nowMs ? `expires in ${period(expiresMs - nowMs)}` : `expired ${ago(nowMs - expiresMs)}`}`;
  return [...new Set(certificates.map(line))].join("\n");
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
function showSummary(report) {
  const { routes, routesInTrouble, config, version, connections, residentBytes, memory } = report;
  const troubled = routes
    .filter((route) => needsAttention(route.health))
    .map(({ name, health }) => {
      const { tone, text } = STATES[health.state];
      const cause = health.state === "slow" ? "" : ` · ${health.reason?.title}`;
      return { key: cardId(name), target: cardId(name), tone, text: `${name}: ${text}${cause}` };
    })
    .sort((one, other) => Number(other.tone === "bad") - Number(one.tone === "bad"));
  const concerns = [...webhookConcerns(report), ...troubled];
  const { rate, replies, serverErrors } = history.total ?? {};
  const calm = rate ? { tone: "good", text: "Traffic is flowing" } : { tone: "idle", text: "All quiet" };
  const subject = routesInTrouble > 0 ? counted(routesInTrouble, "route") : "Webhooks";
  const attention = concerns.length > 0 && `${subject} ${routesInTrouble === 1 ? "needs" : "need"} attention`;
  const shortage = memory.pressure === "calm" ? "" : ` (${memory.pressure})`;

  document.title = [config.error && "Reload failed", attention, "internal-router"].filter(Boolean).join(" · ");
  find("#summary").dataset.tone = concerns.some((it) => it.tone === "bad") ? "bad" : attention ? "warn" : calm.tone;
  fill(document, {
    ".version": version,
    ".headline": attention || calm.text,
    ".subline": `${counted(report.requests, "request")} since the router started`,
    ".total-rate": perSecond(rate),
    ".total-errors": percent(replies ? (serverErrors ?? 0) / replies : undefined),
    ".connections": connections.toLocaleString("en"),
    ".cpu": percent(history.cores),
    ".memory": residentBytes === null ? NONE : `${bytes(residentBytes)}${shortage}`,
  });
  list(
    find("#troubled"),
    "shortcut",
    concerns,
    ({ key }) => key,
    (link, { target, text, tone }) => {
      if (link.textContent !== text) link.textContent = text;
      link.dataset.tone = tone;
      link.setAttribute("href", `#${target}`);
    },
  );
}

/** @param {Report} report */
function showRoutes({ routes, unlistedRoutes, nowMs }) {
  const view = { endMs: nowMs, spanMs: history.spanMs(nowMs), cursor };
  const span = cursor === undefined ? `last ${period(view.spanMs)}` : `values of ${ago((1 - cursor) * view.spanMs)}`;
  const unlisted = unlistedRoutes > 0 ? `${counted(unlistedRoutes, "more route")} not listed.` : "";
  fill(document, { "#span": span, "#unlisted": unlisted });
  list(
    find("#routes"),
    "route",
    routes.toSorted((one, other) => Number(other.hasUpstream) - Number(one.hasUpstream)),
    (route) => route.name,
    (card, route) => showRoute(card, route, history.points(route.name), view),
  );
}

/** @param {Report} report */
function showConfiguration({ config, certificates, nowMs, startedMs, listening, workers }) {
  /** @param {number} timeMs */
  const moment = (timeMs) => `${clock(timeMs)} (${ago(nowMs - timeMs)})`;
  listFacts(find("#configuration"), [
    ["Source", config.source],
    ["Last reload", config.reloads > 0 ? `${moment(config.loadedMs)}, ${config.reloads} in all` : "none yet"],
    ["Started", moment(startedMs)],
    ["Listening", listening.join(", ")],
    ["Workers", String(workers)],
    ["Certificates", expiries(certificates, nowMs) || "none"],
  ]);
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

new ResizeObserver(keepClearOfBar).observe(find("#bar"));
find("#routes").addEventListener("pointermove", followPointer);
find("#routes").addEventListener("pointerleave", followPointer);
poll();
