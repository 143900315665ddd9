// A route's card: its state as the router has judged it, each address's, and the reason.

import { showCharts } from "./charts.js";
import { fill, find, list } from "./dom.js";
import { quantile, sum } from "./history.js";
import { ago, counted, latency, STATES } from "./words.js";

/** @import { View } from "./charts.js" */
/** @import { Point } from "./history.js" */
/** @import { Address, Counts, Health, Route, Upstream } from "./report" */

/** @param {string} name A route's. */
export function cardId(name) {
  return `route-${encodeURIComponent(name)}`;
}

/** @param {Health} health */
export function needsAttention({ state }) {
  return STATES[state].tone === "bad" || STATES[state].tone === "warn";
}

/**
 * @param {HTMLElement} card
 * @param {Route} route
 * @param {Point[]} points
 * @param {View} view
 */
export function showRoute(card, route, points, view) {
  const { tone, text, meaning } = STATES[route.health.state];
  // The latency of earlier replies says nothing of a route that gives none.
  const isHung = route.health.state === "hung";
  card.id = cardId(route.name);
  card.dataset.tone = tone;
  card.classList.toggle("minor", !route.hasUpstream);
  find(".name a", card).setAttribute("href", `#${card.id}`);
  find(".state", card).title = meaning;
  const websockets = route.counts?.openWebsockets ?? 0;
  const requests = (route.counts?.openRequests ?? 0) - websockets;
  const open = [requests > 0 && `${requests} open`, websockets > 0 && counted(websockets, "WebSocket")];
  fill(card, {
    ".name a": route.name,
    ".state": text,
    ".open": open.filter(Boolean).join(" · "),
    ".match": route.hosts.length > 0 ? `${route.match} on ${route.hosts.join(", ")}` : route.match,
    ".action": `→\u00a0${route.action}`,
    ".limits": route.limits.join(" · "),
    ".more": route.unlistedUpstreams > 0 ? `and ${route.unlistedUpstreams} more` : "",
    ".overall": route.hasUpstream && !isHung ? overall(route.counts) : "",
  });
  list(find(".hosts", card), "host", route.upstreams, (upstream) => upstream.name, showUpstream);
  showCharts(find(".charts", card), points, view, isHung);
  showReason(find(".trouble", card), route.health);
}

/**
 * These come from the router's own totals, so they are there as soon as the page opens.
 * @param {Counts | null} counts
 */
function overall(counts) {
  if (!counts?.latencies.length) return "";
  /** @param {string} text */
  const unbroken = (text) => text.replaceAll(" ", "\u00a0");
  const percentiles = [50, 95, 99].map((rank) => `p${rank} ${latency(quantile(rank / 100, counts.latencies))}`);
  return `In all: ${[`${counted(sum(counts.byClass), "request")} answered`, ...percentiles].map(unbroken).join(" · ")}`;
}

/**
 * @param {HTMLElement} row
 * @param {Upstream} upstream
 */
function showUpstream(row, { name, health, addresses, unlistedAddresses }) {
  const isAddress = addresses.length === 1 && addresses[0].address === name;
  const more = unlistedAddresses > 0 ? `and ${unlistedAddresses} more` : "";
  const none = health.state === "failing" ? "has no address" : "is being looked up";
  row.dataset.tone = STATES[health.state].tone;
  fill(row, { ".host": isAddress ? "" : name, ".rest": addresses.length > 0 ? more : none });
  list(
    find(".addresses", row),
    "address",
    addresses,
    (address) => address.address,
    (element, address) => showAddress(element, address, addresses.length > 1),
  );
}

/**
 * @param {HTMLElement} element
 * @param {Address} address
 * @param {boolean} isOneOfSeveral
 */
function showAddress(element, { address, health, condition }, isOneOfSeveral) {
  const isUnused = condition === "unreachable" && health.state === "idle" && isOneOfSeveral;
  const use = condition === "set_aside" || condition === "down" ? ", set aside" : "";
  element.dataset.tone = STATES[health.state].tone;
  element.title = health.reason && needsAttention(health) ? health.reason.message : "";
  fill(element, { code: address, b: isUnused ? "not listening" : `${health.state}${use}` });
}

/**
 * @param {HTMLElement} strip
 * @param {Health} health
 */
function showReason(strip, health) {
  const { reason, state } = health;
  strip.hidden = !reason;
  const lead = needsAttention(health) ? "" : state === "recovered" ? "Recovered from: " : "Last error: ";
  fill(strip, {
    ".cause": reason ? `${lead}${reason.title}` : "",
    ".when": reason ? ago(reason.ageMs) : "",
    ".message": reason?.message ?? "",
    ".advice": reason && needsAttention(health) ? reason.advice : "",
  });
}
