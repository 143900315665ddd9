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
  if (detail?.summary.id !== shownId()) {
    showResult("");
    find("#inspector-curl").hidden = true;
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
    ]),
    ".inspector-failure": summary.failure ?? "",
    ".inspector-obstacle": obstacle ? `This request cannot be sent again or copied. ${obstacle}` : "",
  });
  for (const button of pane.querySelectorAll("button")) button.disabled = obstacle !== null;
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
function showReply(section, { summary, reply, reason }) {
  section.dataset.tone = tone(summary);
  const missing = summary.durationMs === null ? "Waiting" : "None";
  fill(section, { ".inspector-state": reply ? `${summary.status} ${reason ?? ""}` : missing });
  showMessage(section, reply, summary.status === 101 ? "A WebSocket's messages are not kept" : "No body");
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
  find("#inspector-curl").hidden = false;
  const advice = [
    command.includes("REDACTED") ? "Replace each REDACTED with its value." : "",
    bodyMasked ? "A signature does not hold for the masked body." : "",
  ].join(" ");
  try {
    await navigator.clipboard.writeText(command);
    showResult(`Copied. ${advice}`.trim());
  } catch {
    showResult(`The browser refused the clipboard; copy it from below. ${advice}`.trim());
  }
}
