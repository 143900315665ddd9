// A route's card: how it is doing, what its upstream resolves to, and its last error.

import { showCharts } from "./charts.js";
import { fill, find, list } from "./dom.js";
import { ago, causeAdvice, causeTitle, counted, period } from "./words.js";

/** @import { View } from "./charts.js" */
/** @import { Point } from "./history.js" */
/** @import { Failure, Host, Route } from "./report" */
/** @typedef {{ tone: "good" | "warn" | "bad" | "idle", text: string }} Health */

/** Without a good reply since, a failure counts as the route's state for this long. */
const FAILURE_LASTS_MS = 300_000;
/** With good replies, for this long. */
const FAILURE_ECHOES_MS = 10_000;
/** As in the alert rules. */
const ERROR_SHARE = 0.05;

/**
 * @param {Route} route
 * @param {Point[]} points
 * @param {number} nowMs
 * @returns {Health}
 */
export function healthOf(route, points, nowMs) {
  const lookup = failedLookup(route);
  if (lookup?.cause) return { tone: "bad", text: causeTitle(lookup.cause) };

  const failure = route.lastFailure;
  // Anyone can ask for a webhook that does not exist.
  if (failure && !(isTemplated(route) && failure.cause === "dns_not_found")) {
    const age = nowMs - failure.timeMs;
    const hasWorked = points.some((point) => point.timeMs >= failure.timeMs && point.rate > point.serverErrors);
    if (age < (hasWorked ? FAILURE_ECHOES_MS : FAILURE_LASTS_MS)) {
      return { tone: hasWorked ? "warn" : "bad", text: causeTitle(failure.cause) };
    }
  }
  const last = points.at(-1);
  if (route.hosts.some((host) => host.staleSeconds !== null)) return { tone: "warn", text: "DNS answer is stale" };
  const conditions = route.hosts.flatMap((host) => Object.values(host.conditions));
  if (conditions.length > 1 && conditions.some(isOut)) return { tone: "warn", text: "A replica is out" };
  if (last && last.serverErrors > last.rate * ERROR_SHARE) return { tone: "warn", text: "Answering 5xx" };
  return last?.rate || route.counts?.openRequests ? { tone: "good", text: "Serving" } : { tone: "idle", text: "Idle" };
}

/** @param {string} name A route's. */
export function cardId(name) {
  return `route-${encodeURIComponent(name)}`;
}

/** @param {Route} route */
function isTemplated(route) {
  return /^\w+:\/\/[^/]*[{$]/.test(route.action);
}

/**
 * A fixed name that does not resolve is known to be trouble before any request fails.
 * @param {Route} route
 */
function failedLookup(route) {
  return isTemplated(route) ? undefined : route.hosts.find((host) => host.cause && host.addresses.length === 0);
}

/**
 * The whole of a failure's message, after where it happened.
 * @param {Failure} failure
 */
export function describe({ upstream, address, message }) {
  const place = [...new Set([upstream, address])].filter(Boolean).join(" at ");
  return place ? `${place}: ${message}` : message;
}

/**
 * @param {HTMLElement} card
 * @param {Route} route
 * @param {Point[]} points
 * @param {View} view
 */
export function showRoute(card, route, points, view) {
  const health = healthOf(route, points, view.endMs);
  card.id = cardId(route.name);
  card.dataset.tone = health.tone;
  card.classList.toggle("minor", !route.hasUpstream);
  const websockets = route.counts?.openWebsockets ?? 0;
  const requests = (route.counts?.openRequests ?? 0) - websockets;
  const open = [requests > 0 && `${requests} open`, websockets > 0 && counted(websockets, "WebSocket")];
  fill(card, {
    ".name": route.name,
    ".state": health.text,
    ".open": open.filter(Boolean).join(" · "),
    ".match": route.match,
    ".action": `→\u00a0${route.action}`,
    ".limits": (route.limits ?? []).join(" · "),
  });
  find(".limits", card).hidden = !route.limits?.length;
  list(find(".hosts", card), "host", route.hosts, (host) => `${host.host} ${host.addresses[0] ?? ""}`, showHost);
  showCharts(find(".charts", card), points, view);
  showTrouble(find(".trouble", card), route, health, view.endMs);
}

/**
 * @param {HTMLElement} row
 * @param {Host} host
 */
function showHost(row, { host, addresses, conditions, staleSeconds, cause }) {
  const named = addresses.map((it) => (isOut(conditions[it]) ? `${it} (${conditions[it]?.replace("_", " ")})` : it));
  const stale = staleSeconds === null ? "" : `, expired ${period(staleSeconds * 1000)} ago`;
  const without = cause ? "has no address" : "is being looked up";
  fill(row, { ".host": host, ".addresses": addresses.length > 0 ? `is ${named.join(", ")}${stale}` : without });
  const isTroubled = stale || Object.values(conditions).some(isOut);
  row.dataset.tone = addresses.length === 0 ? (cause ? "bad" : "idle") : isTroubled ? "warn" : "good";
}

/** @param {string | undefined} condition An address's. */
function isOut(condition) {
  return condition === "unreachable" || condition === "set_aside" || condition === "down";
}

/**
 * @param {HTMLElement} strip
 * @param {Route} route
 * @param {Health} health
 * @param {number} nowMs
 */
function showTrouble(strip, route, { tone }, nowMs) {
  const [lookup, failure] = [failedLookup(route), route.lastFailure];
  const trouble = lookup?.cause
    ? { cause: lookup.cause, when: "at the last lookup", message: lookup.error ?? "" }
    : failure && { cause: failure.cause, when: ago(nowMs - failure.timeMs), message: describe(failure) };
  strip.hidden = !trouble;
  if (!trouble) return;
  const isPast = tone === "good" || tone === "idle";
  fill(strip, {
    ".cause": `${isPast ? "Last error: " : ""}${causeTitle(trouble.cause)}`,
    ".when": trouble.when,
    ".message": trouble.message,
    ".advice": isPast ? "" : causeAdvice(trouble.cause),
  });
}
