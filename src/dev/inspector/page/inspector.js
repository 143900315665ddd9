// The inspector, which the status page loads in `dev` alone. This file has the list of requests, and wires up the rest.
// As on the rest of the page, captured text gets in through `fill` only, and is never parsed.

import { fill, find, list } from "../dom.js";
import { latency } from "../words.js";
import { copyAsCurl, showDetail, shownId, showResult } from "./detail.js";
import { matching } from "./filter.js";
import { call, line, Refusal, size, tone } from "./shared.js";

const POLL_MS = 500;

/** @type {ExchangeSummary[]} Newest first. */
let exchanges = [];
/** @type {number | undefined} Until the reader chooses one, the newest request is shown. */
let chosenId;
/** @type {number | undefined} The one request whose secrets the reader has asked to see. */
let revealedId;
/** What the detail was last asked for. It is fetched again when that changes. */
let loaded = "";

function filterBox() {
  return /** @type {HTMLInputElement} */ (find("#inspector-filter"));
}

/**
 * A newer request must not take the place of one whose buttons the pointer rests on.
 * @param {ExchangeSummary[]} rows
 */
function currentOf(rows) {
  if (chosenId !== undefined) return exchanges.find(({ id }) => id === chosenId);
  const isPointedAt = find("#inspector-detail").matches(":hover");
  return rows.find(({ id }) => isPointedAt && id === shownId()) ?? rows[0];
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
      exchange.event,
      exchange.delivery,
      isOpen ? "open" : size(exchange.replyBytes),
      exchange.replayOf !== null && `repeats #${exchange.replayOf}`,
      exchange.failure,
    ]),
  });
}

async function show() {
  const rows = matching(exchanges, filterBox().value);
  const current = currentOf(rows);
  // The list is one stop for the Tab key, and the arrow keys move within it.
  const tabStop = rows.find((exchange) => exchange === current) ?? rows[0];
  list(
    find("#inspector-list"),
    "inspector-row",
    rows,
    ({ id }) => String(id),
    (row, exchange) => {
      showRow(row, exchange);
      find("button", row).ariaCurrent = String(exchange === current);
      find("button", row).tabIndex = exchange === tabStop ? 0 : -1;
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
  if (revealedId !== current.id) revealedId = undefined;
  const wanted = JSON.stringify([current, revealedId]);
  if (wanted === loaded) return;
  loaded = wanted;
  try {
    const detail = await call(`requests/${current.id}${revealedId === undefined ? "" : "/revealed"}`);
    if (wanted !== loaded) return;
    // The pointer may have come meanwhile.
    if (currentOf(rows)?.id === current.id) showDetail(detail);
    else loaded = "";
  } catch {
    // The next poll tries again, or finds the request gone.
    loaded = "";
  }
}

/**
 * A router that has restarted counts from one again, so a known id may then be another request's.
 * @param {ExchangeSummary[]} fresh
 */
function hasStartedAnew(fresh) {
  const highest = (/** @type {ExchangeSummary[]} */ all) => Math.max(0, ...all.map(({ id }) => id));
  const times = new Map(exchanges.map(({ id, timeMs }) => [id, timeMs]));
  return highest(fresh) < highest(exchanges) || fresh.some(({ id, timeMs }) => (times.get(id) ?? timeMs) !== timeMs);
}

async function refresh() {
  try {
    const fresh = await call("requests");
    if (hasStartedAnew(fresh)) {
      chosenId = revealedId = undefined;
      showDetail(undefined);
    }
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
 * A double click counts as one, and so do a key that is held and a press while the last is still being carried out.
 * @param {string} selector
 * @param {() => Promise<unknown>} action
 */
function onClick(selector, action) {
  /** @type {Promise<unknown> | undefined} */
  let running;
  find(selector).addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
  find(selector).addEventListener("click", async ({ detail: clicks }) => {
    if (running || clicks > 1) return;
    running = action().catch((error) => showResult(error.message));
    await running;
    running = undefined;
  });
}

async function sendAgain() {
  chosenId = (await call(`requests/${shownId()}/replay`, "POST")).id;
  await refresh();
  find(".inspector-actions").scrollIntoView({ block: "nearest" });
}

async function toggleSecrets() {
  revealedId = revealedId === undefined ? shownId() : undefined;
  await show();
}

async function deleteAll() {
  await call("requests", "DELETE");
  await refresh();
}

/** @param {string} text */
async function filterBy(text) {
  filterBox().value = text;
  chosenId = undefined;
  await show();
}

/** @param {Element | null | undefined} row */
function choose(row) {
  if (!(row instanceof HTMLElement)) return;
  chosenId = Number(row.dataset.key);
  find("button", row).focus();
  show();
}

/** @param {KeyboardEvent} event */
function moveInList(event) {
  const row = /** @type {Element} */ (event.target).closest("li");
  /** @type {Record<string, Element | null | undefined>} */
  const rowsByKey = {
    ArrowUp: row?.previousElementSibling,
    ArrowDown: row?.nextElementSibling,
    Home: row?.parentElement?.firstElementChild,
    End: row?.parentElement?.lastElementChild,
  };
  if (!(event.key in rowsByKey)) return;
  event.preventDefault();
  choose(rowsByKey[event.key]);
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

  filterBox().addEventListener("input", () => filterBy(filterBox().value));
  for (const type of ["click", "focusin"]) {
    find("#inspector-list").addEventListener(type, ({ target }) =>
      choose(/** @type {Element} */ (target).closest("li")),
    );
  }
  find("#inspector-list").addEventListener("keydown", moveInList);
  // A newer request must not take the place of one that the reader has begun to use.
  for (const type of ["pointerdown", "focusin"]) {
    find("#inspector-detail").addEventListener(type, () => {
      chosenId ??= shownId();
    });
  }
  // The summary above gains and loses lines as routes fail and recover, which would move the buttons under the pointer.
  const summary = find("#summary");
  find("#inspector-detail").addEventListener("pointerenter", () => {
    Object.assign(summary.style, { height: `${summary.getBoundingClientRect().height}px`, overflowY: "auto" });
  });
  find("#inspector-detail").addEventListener("pointerleave", () => summary.removeAttribute("style"));
  onClick("#inspector-replay", sendAgain);
  onClick("#inspector-copy", copyAsCurl);
  onClick("#inspector-reveal", toggleSecrets);
  onClick("#inspector-clear", () => filterBy(""));
  onClick("#inspector-delete", deleteAll);
  poll();
}

// In a frame, another site could steer the reader's click onto "Send again".
if (window.top === window) mount();
