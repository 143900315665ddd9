// The router reports totals and keeps no history. This turns successive reports into rates and percentiles.

/** @import { Counts, Report } from "./report" */

/**
 * One route, from `sinceMs` to `timeMs`. `rate` counts requests as they arrive, and all else counts replies. The
 * percentiles are missing when there was no reply.
 * @typedef {{ rate: number, replies: number, serverErrors: number, clientErrors: number, p50?: number, p95?: number }} Figures
 * @typedef {Figures & { sinceMs: number, timeMs: number }} Point
 * @typedef {Pick<Counts, "requests" | "byClass">} Totals
 */

const SHORTEST_SPAN_MS = 30_000;
const LONGEST_SPAN_MS = 300_000;
/** Each point looks back this far, so that a trickle of requests is a line and not a comb. */
const SMOOTHING_MS = 3500;
/** A point stands for no more than this, so a longer time without reports is a gap. */
const GAP_MS = 5000;

export class History {
  /** @type {Report[]} */
  #recent = [];
  /** @type {Map<string, Point[]>} */
  #points = new Map();
  #firstMs = Number.POSITIVE_INFINITY;
  /** @type {number | undefined} */
  cores;
  /** @type {Figures | undefined} Of all routes together. */
  total;

  /** @param {Report} report */
  add(report) {
    // After a restart, or from another replica, the totals have nothing to do with the earlier ones.
    this.#recent = this.#recent.filter((old) => old.startedMs === report.startedMs && old.nowMs < report.nowMs);
    while (this.#recent.length > 1 && this.#recent[0].nowMs < report.nowMs - SMOOTHING_MS) this.#recent.shift();
    const [base, previous] = [this.#recent.at(0), this.#recent.at(-1)];
    this.#recent.push(report);
    this.total = this.cores = undefined;
    if (!base || !previous) return;

    const seconds = (report.nowMs - base.nowMs) / 1000;
    this.#firstMs = Math.min(this.#firstMs, report.nowMs);
    this.cores = report.cpuSeconds === null ? undefined : (report.cpuSeconds - (base.cpuSeconds ?? 0)) / seconds;
    this.total = ratesBetween(base, report, seconds);
    const span = { sinceMs: Math.max(previous.nowMs, report.nowMs - GAP_MS), timeMs: report.nowMs };
    const before = new Map(base.routes.map((route) => [route.name, route.counts]));
    this.#points = new Map(
      report.routes.map(({ name, counts }) => {
        const kept = this.points(name).filter((point) => point.timeMs >= report.nowMs - LONGEST_SPAN_MS);
        const old = before.get(name);
        return [name, old === undefined ? kept : [...kept, { ...span, ...figuresBetween(old, counts, seconds) }]];
      }),
    );
  }

  /** @param {string} route */
  points(route) {
    return this.#points.get(route) ?? [];
  }

  /**
   * How much time the charts show. It grows, so that a page that was just opened is not nearly empty.
   * @param {number} nowMs
   */
  spanMs(nowMs) {
    return Math.min(Math.max(nowMs - this.#firstMs, SHORTEST_SPAN_MS), LONGEST_SPAN_MS);
  }
}

/** @param {number[]} values */
export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/**
 * @param {Totals | null} old
 * @param {Totals | null} totals
 * @param {number} seconds
 * @returns {Figures}
 */
function ratesBetween(old, totals, seconds) {
  const rates = (totals?.byClass ?? []).map((count, index) => (count - (old?.byClass[index] ?? 0)) / seconds);
  // A request that a route hands on to another is taken off its count again.
  const rate = Math.max(0, (totals?.requests ?? 0) - (old?.requests ?? 0)) / seconds;
  return { rate, replies: sum(rates), clientErrors: rates[3] ?? 0, serverErrors: rates[4] ?? 0 };
}

/**
 * @param {Counts | null} earlier
 * @param {Counts | null} counts
 * @param {number} seconds
 * @returns {Figures}
 */
function figuresBetween(earlier, counts, seconds) {
  // A route that was removed and put back has counted from zero again.
  const old = earlier?.series === counts?.series ? earlier : null;
  const before = new Map(old?.latencies);
  /** @type {[number, number][]} The router's counts wrap at 32 bits. */
  const latencies = (counts?.latencies ?? []).map(([ms, count]) => [ms, (count - (before.get(ms) ?? 0)) >>> 0]);
  return {
    ...ratesBetween(old, counts, seconds),
    p50: quantile(0.5, latencies),
    p95: quantile(0.95, latencies),
  };
}

/**
 * @param {number} share
 * @param {[number, number][]} latencies In order, each with its count.
 */
export function quantile(share, latencies) {
  let rank = Math.ceil(share * sum(latencies.map(([, count]) => count)));
  for (const [ms, count] of latencies) {
    rank -= count;
    if (count > 0 && rank <= 0) return ms;
  }
  return undefined;
}
