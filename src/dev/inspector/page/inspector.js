// The inspector, which the status page loads in `dev` alone. This file has the list of requests, and wires up the rest.
// As on the rest of the page, captured text gets in through `fill` only, and is never parsed.

import { fill, find, list } from "../dom.js";
import { latency } from "../words.js";
import { copyAsCurl, showDetail, shownId, showResult } from "./detail.js";
import { call, line, Refusal, size, tone } from "./shared.js";

const POLL_MS = 500;

/** @type {ExchangeSummary[]} Newest first. */
let exchanges = [];
/** @type {number | undefined} Until the reader chooses one, the newest request is shown. */
let chosenId;
/** The summary of the request whose detail was last asked for. The detail is fetched again when that changes. */
let loaded = "";

/** The exchanges that have each of the filter's words, and none of those that start with a minus. */
function matching() {
  const { value } = /** @type {HTMLInputElement} */ (find("#inspector-filter"));
  const words = value.toLowerCase().match(/\S+/g) ?? [];
  return exchanges.filter(({ method, target, status, route, failure, requestId }) => {
    const text = [method, target, status, route, failure].join(" ").toLowerCase();
    // A random id holds `200` or `add` by chance, so it counts only when it is given whole.
    /** @param {string} word */
    const has = (word) => text.includes(word) || word === requestId?.toLowerCase();
    return words.every((word) => (word.length > 1 && word.startsWith("-") ? !has(word.slice(1)) : has(word)));
  });
}

/**
 * @param {HTMLElement} row
 * @param {ExchangeSummary} exchange
 */
function showRow(row, exchange) {
  const isOpen = exchange.durationMs === null;
  row.dataset.tone = tone(exchange);
  fill(row, {
    ".inspector-status": String(exchange.status ?? (isOpen ? "…" : "–")),
    ".inspector-method": exchange.method,
    ".inspector-target": exchange.target,
    ".inspector-wait": exchange.waitMs === null ? "" : latency(exchange.waitMs),
    ".inspector-about": line([
      `#${exchange.id}`,
      new Date(exchange.timeMs).toLocaleTimeString(),
      exchange.route,
      isOpen ? "open" : size(exchange.replyBytes),
      exchange.replayOf !== null && `repeats #${exchange.replayOf}`,
      exchange.failure,
    ]),
  });
}

async function show() {
  const rows = matching();
  const current = chosenId === undefined ? rows[0] : exchanges.find(({ id }) => id === chosenId);
  list(
    find("#inspector-list"),
    "inspector-row",
    rows,
    ({ id }) => String(id),
    (row, exchange) => {
      showRow(row, exchange);
      find("button", row).ariaCurrent = String(exchange === current);
    },
  );
  const whyEmpty = exchanges.length > 0 ? "No request fits the filter." : "Requests appear here as they arrive.";
  fill(document, { "#inspector-empty": rows.length > 0 ? "" : whyEmpty });

  if (!current) {
    loaded = "";
    // A chosen request that the router has dropped stays on the screen, since the reader may be in the middle of it.
    if (chosenId === undefined) showDetail(undefined);
    return;
  }
  const wanted = JSON.stringify(current);
  if (wanted === loaded) return;
  loaded = wanted;
  try {
    const detail = await call(`requests/${current.id}`);
    if (wanted === loaded) showDetail(detail);
  } catch {
    // The next poll tries again, or finds the request gone.
    loaded = "";
  }
}

async function refresh() {
  try {
    const fresh = await call("requests");
    // A router that has restarted counts from one again.
    const [before, now] = [exchanges, fresh].map((all) =>
      all.find((/** @type {ExchangeSummary} */ it) => it.id === chosenId),
    );
    if (fresh.length === 0 || (before && now && before.timeMs !== now.timeMs)) chosenId = undefined;
    exchanges = fresh;
    await show();
  } catch (error) {
    // The status page itself says when the router cannot be reached.
    if (error instanceof Refusal) fill(document, { "#inspector-empty": error.message });
  }
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

/**
 * @param {string} selector
 * @param {() => Promise<unknown>} action
 */
function onClick(selector, action) {
  find(selector).addEventListener("click", () => action().catch((error) => showResult(error.message)));
}

async function sendAgain() {
  chosenId = (await call(`requests/${shownId()}/replay`, "POST")).id;
  await refresh();
}

async function clear() {
  await call("requests", "DELETE");
  await refresh();
}

async function mount() {
  const styles = Object.assign(document.createElement("link"), { rel: "stylesheet" });
  styles.href = new URL("inspector.css", import.meta.url).href;
  document.head.append(styles);
  const section = find("#inspector");
  // This is the inspector's own fixed markup, which holds nothing from a request.
  section.innerHTML = await (await fetch(new URL("inspector.html", import.meta.url))).text();
  section.hidden = false;
  find(".masthead nav").prepend(Object.assign(document.createElement("a"), { href: "#inspector", text: "Inspector" }));

  find("#inspector-filter").addEventListener("input", () => {
    chosenId = undefined;
    show();
  });
  find("#inspector-list").addEventListener("click", ({ target }) => {
    const row = /** @type {Element} */ (target).closest("li");
    if (row) chosenId = Number(row.dataset.key);
    show();
  });
  // A newer request must not take the place of one that the reader has begun to use.
  for (const type of ["pointerdown", "focusin"]) {
    find("#inspector-detail").addEventListener(type, () => {
      chosenId ??= shownId();
    });
  }
  onClick("#inspector-replay", sendAgain);
  onClick("#inspector-copy", copyAsCurl);
  onClick("#inspector-clear", clear);
  poll();
}

// In a frame, another site could steer the reader's click onto "Send again".
if (window.top === window) mount();
