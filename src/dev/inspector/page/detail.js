// The chosen request: its heads and bodies, and its curl command.

import { fill, find, list } from "../dom.js";
import { latency } from "../words.js";
import { line, size, tone } from "./shared.js";

/** @type {ExchangeDetail | undefined} */
let shown;

export function shownId() {
  return shown?.summary.id;
}

/** @param {string} text */
export function showResult(text) {
  fill(document, { "#inspector-result": text });
}

/** @param {ExchangeDetail | undefined} detail */
export function showDetail(detail) {
  const pane = find("#inspector-detail");
  if (detail?.summary.id !== shownId() || detail?.revealed !== shown?.revealed) {
    fill(pane, { "#inspector-result": "", "#inspector-curl": "" });
  }
  shown = detail;
  pane.hidden = !detail;
  if (!detail) return;

  const { summary, obstacle } = detail;
  fill(pane, {
    ".inspector-method": summary.method,
    ".inspector-target": detail.target,
    ".inspector-facts": line([
      `#${summary.id}`,
      summary.replayOf !== null && `repeats #${summary.replayOf}`,
      summary.route && `route ${summary.route}`,
      detail.upstream && `to ${detail.upstream}`,
      summary.durationMs === null ? "still open" : `took ${latency(summary.durationMs)}`,
      summary.requestId && `id ${summary.requestId}`,
      summary.delivery && `delivery ${summary.delivery}`,
    ]),
    "#inspector-reveal": detail.revealed ? "Mask secrets" : "Reveal secrets",
    "#inspector-replayed": summary.replayOf === null ? "" : `Sent again: ${replyState(detail)}`,
    ".inspector-failure": summary.failure ?? "",
    ".inspector-obstacle": obstacle ? `This request cannot be sent again or copied. ${obstacle}` : "",
  });
  for (const selector of ["#inspector-replay", "#inspector-copy"]) {
    find(selector).toggleAttribute("disabled", obstacle !== null);
  }
  find("#inspector-replayed").dataset.tone = tone(summary);
  const sides = ["Request", "Reply"];
  list(find("#inspector-messages"), "inspector-message", sides, String, (section, side) => {
    fill(section, { ".inspector-side": side });
    if (side === "Request") showRequest(section, detail);
    else showReply(section, detail);
  });
}

/**
 * @param {HTMLElement} section
 * @param {ExchangeDetail} detail
 */
function showRequest(section, { protocol, tls, request }) {
  section.dataset.tone = "idle";
  fill(section, { ".inspector-state": tls ? `${protocol} over TLS` : protocol });
  showMessage(section, request);
}

/**
 * @param {HTMLElement} section
 * @param {ExchangeDetail} detail
 */
function showReply(section, detail) {
  const { summary, reply } = detail;
  section.dataset.tone = tone(summary);
  fill(section, { ".inspector-state": replyState(detail) });
  showMessage(section, reply, summary.status === 101 ? "A WebSocket's messages are not kept" : "No body");
}

/** @param {ExchangeDetail} detail */
function replyState({ summary, reply, reason }) {
  if (reply) return `${summary.status} ${reason ?? ""}`;
  return summary.durationMs === null ? "Waiting" : "No reply";
}

/**
 * @param {HTMLElement} section
 * @param {CapturedMessage | null} message
 * @param {string} [withoutBody]
 */
function showMessage(section, message, withoutBody = "No body") {
  find("details", section).hidden = !message;
  if (!message) {
    fill(section, { ".inspector-notes": "", ".inspector-body": "" });
    return;
  }
  const { headers, trailers, body } = message;
  fill(section, {
    ".inspector-count": trailers.length > 0 ? "Headers and trailers" : "Headers",
    ".inspector-notes": body.bytes > 0 ? line([`Body, ${size(body.bytes)}`, ...body.notes]) : withoutBody,
    ".inspector-body": body.text,
  });
  list(
    find(".inspector-fields", section),
    "inspector-field",
    [...headers, ...trailers].map(([name, value], index) => ({ name, value, index })),
    ({ index }) => String(index),
    (row, { name, value }) => fill(row, { dt: name, dd: value }),
  );
}

/** Shows the command too, so that it can be read before it is run, and selected if the clipboard is closed to us. */
export async function copyAsCurl() {
  if (!shown?.curl) return;
  const { command, bodyMasked } = shown.curl;
  fill(document, { "#inspector-curl": command });
  const advice = [
    !shown.revealed && command.includes("REDACTED") ? "Reveal secrets first to copy the real request." : "",
    bodyMasked ? "A signature does not hold for the masked body." : "",
  ].join(" ");
  try {
    await navigator.clipboard.writeText(command);
    showResult(`Copied. ${advice}`.trim());
  } catch {
    showResult(`The browser refused the clipboard; copy it from below. ${advice}`.trim());
  }
}
