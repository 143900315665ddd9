// The webhooks that need an operator, and the spool's backlog.

import { fill, find, list, listFacts } from "./dom.js";
import { showRows, webhookRow } from "./requests.js";
import { bytes, counted, period } from "./words.js";

/** @import { Report, Spool, SpoolSource } from "./report" */

/** As in the alert rules. */
const LOSS_MATTERS_MS = 600_000;

/** @param {Report} report */
export function showWebhooks({ webhooks, nowMs }) {
  const isShown = Boolean(webhooks && (webhooks.lost.length > 0 || webhooks.spool));
  find("#webhooks").hidden = !isShown;
  find("#to-webhooks").hidden = !isShown;
  if (!webhooks) return;
  const { lost, lostTotal, uncertainTotal, spool } = webhooks;
  const losses = `${lostTotal > 0 ? lostTotal.toLocaleString("en") : "none"} lost`;
  const doubts = uncertainTotal > 0 ? ` and ${uncertainTotal.toLocaleString("en")} uncertain` : "";
  fill(document, { "#lost-total": `${losses}${doubts} since the start` });
  showRows(find("#lost"), lost.map(webhookRow), nowMs);
  find("#spool").hidden = !spool;
  if (spool) showSpool(spool, nowMs);
}

/** @param {Spool | SpoolSource} counts */
function backlog({ pending, uncertain, failed }) {
  const parts = Object.entries({ waiting: pending, uncertain, failed }).filter(([, count]) => count > 0);
  return parts.map(([state, count]) => `${count.toLocaleString("en")} ${state}`).join(", ") || "empty";
}

/**
 * @param {Spool} spool
 * @param {number} nowMs
 */
function showSpool(spool, nowMs) {
  /** @type {[string, string][]} */
  const facts = [["Spool", `${backlog(spool)}; ${bytes(spool.bytes)} of ${bytes(spool.limitBytes)}`]];
  if (spool.error) facts.push(["Error", spool.error]);
  if (spool.uncertain + spool.failed > 0) {
    facts.push(["To do", "Uncertain and failed webhooks wait for a decision. See: internal-router spool list"]);
  }
  listFacts(find("#spool-facts"), facts);
  list(
    find("#sources"),
    "source",
    spool.sources,
    (source) => source.source,
    (row, source) => {
      const age = source.oldestMs === null ? "" : `; the oldest came ${period(nowMs - source.oldestMs)} ago`;
      row.dataset.tone = source.error || source.failed > 0 ? "bad" : "warn";
      fill(row, {
        ".host": source.source,
        ".backlog": `${backlog(source)}; ${bytes(source.bytes)}${age}`,
        ".error": source.error ?? "",
      });
    },
  );
}

/**
 * What the summary must mention.
 * @param {Report} report
 */
export function webhookConcerns({ webhooks, nowMs }) {
  const recent = webhooks?.lost.filter((it) => nowMs - it.timeMs < LOSS_MATTERS_MS) ?? [];
  const uncertain = recent.filter((it) => it.fate === "uncertain").length;
  const lost = recent.length - uncertain;
  const spool = webhooks?.spool;
  const concerns = [];
  if (lost > 0) {
    const more = recent.length === webhooks?.lost.length && lost < webhooks.lostTotal ? "At least " : "";
    concerns.push({ key: "lost", tone: "bad", text: `${more}${counted(lost, "webhook")} lost lately` });
  }
  if (uncertain > 0) {
    concerns.push({ key: "uncertain", tone: "warn", text: `${counted(uncertain, "webhook")} unanswered lately` });
  }
  if (spool?.error) concerns.push({ key: "spool", tone: "bad", text: "The spool is failing" });
  if (spool && spool.pending + spool.uncertain + spool.failed > 0) {
    concerns.push({ key: "backlog", tone: "warn", text: `Spool: ${backlog(spool)}` });
  }
  return concerns.map((concern) => ({ ...concern, target: "webhooks" }));
}
