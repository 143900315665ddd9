// A route's three charts: rate, errors and latency.

import { fill, find, list } from "./dom.js";
import { latency, perSecond } from "./words.js";

/** @import { Figures, Point } from "./history.js" */
/** @typedef {keyof Figures} Series */
/** @typedef {{ endMs: number, spanMs: number, cursor?: number }} View `cursor` is the pointer's place, from 0 to 1. */
/** @typedef {{ key: string, label: string, main: Series, second?: [string, Series], format: typeof latency }} Kind */

/** @type {Kind[]} */
const KINDS = [
  { key: "rate", label: "Requests", main: "rate", format: perSecond },
  { key: "errors", label: "5xx", main: "serverErrors", second: ["4xx", "clientErrors"], format: perSecond },
  { key: "latency", label: "p95", main: "p95", second: ["p50", "p50"], format: latency },
];

/**
 * @param {HTMLElement} parent
 * @param {Point[]} points
 * @param {View} view
 * @param {boolean} isHung
 */
export function showCharts(parent, points, view, isHung) {
  list(
    parent,
    "chart",
    KINDS,
    (kind) => kind.key,
    (chart, kind) => showChart(chart, kind, points, view, isHung),
  );
}

/**
 * @param {HTMLElement} chart
 * @param {Kind} kind
 * @param {Point[]} points
 * @param {View} view
 * @param {boolean} isHung
 */
function showChart(chart, { label, main, second, format }, points, { endMs, spanMs, cursor }, isHung) {
  const peak = Math.max(0, ...points.flatMap((point) => [point[main] ?? 0, second ? (point[second[1]] ?? 0) : 0]));
  const top = roundUp(peak);
  /** @param {Point} point */
  const x = (point) => 100 - (100 * (endMs - point.timeMs)) / spanMs;
  /** @param {Series} series */
  const lines = (series) =>
    runs(points, series).map((run) => run.map((point) => [x(point), 100 - (100 * (point[series] ?? 0)) / top]));
  /** @param {Series} series */
  const hasAny = (series) => points.some((point) => point[series]);

  const shownMs = endMs - (1 - (cursor ?? 1)) * spanMs;
  const current = points.find((point) => point.sinceMs < shownMs && shownMs <= point.timeMs);
  // Between rare requests, the last latency is still the best that is known, unless later ones have had no reply.
  const last = points.findLast((point) => point[main] !== undefined || point.rate > 0);
  const shown = cursor === undefined && current && !isHung ? last : current;
  const hasSecond = second !== undefined && hasAny(second[1]);
  const paths = {
    ".line": hasAny(main) ? lines(main) : [],
    ".area": lines(main).map((line) => [[line[0][0], 100], ...line, [line[line.length - 1][0], 100]]),
    ".second": hasSecond ? lines(second[1]) : [],
    ".cursor": cursor === undefined ? [] : [[0, 100].map((y) => [cursor * 100, y])],
  };
  for (const [selector, path] of Object.entries(paths)) {
    // `h0` gives a lone point a length, so that it shows as a dot.
    find(selector, chart).setAttribute("d", path.map((line) => `M${line.join("L")}h0`).join(""));
  }
  chart.classList.toggle("quiet", !current?.[main]);
  fill(chart, {
    ".label": label,
    ".value": format(shown?.[main]),
    ".aside": hasSecond ? `${second[0]} ${format(shown?.[second[1]])}` : "",
    ".scale": peak > 0 ? format(top) : "",
  });
}

/**
 * The stretches in which a series has values.
 * @param {Point[]} points
 * @param {Series} series
 */
function runs(points, series) {
  /** @type {Point[][]} */
  const found = [];
  points.forEach((point, index) => {
    if (point[series] === undefined) return;
    const previous = points[index - 1];
    if (previous?.[series] === undefined || point.sinceMs > previous.timeMs) found.push([]);
    found[found.length - 1].push(point);
  });
  return found;
}

/**
 * A round number for the top of a chart, with room for its label above the line.
 * @param {number} peak
 */
function roundUp(peak) {
  const least = Math.max(peak * 1.35, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 1.5, 2, 3, 5, 7.5].find((step) => step * power >= least) ?? 10);
}
