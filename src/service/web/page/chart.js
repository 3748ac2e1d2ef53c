// Bars. Positions are percentages, so that a drawing fits any width with its text undistorted.

import { h, svg } from "./dom.js";
import { clock, duration } from "./format.js";

/** @typedef {{ time: string, value: number }} Point */

const MOST_BARS = 60;

/** @param {number} share */
export function percent(share) {
  return `${(share * 100).toFixed(2)}%`;
}

/**
 * @param {number} share From 0 to 1.
 * @param {string} tone
 */
export function bar(share, tone) {
  return svg(
    "svg",
    { class: `bar ${tone}`, "aria-hidden": "true" },
    svg("rect", { class: "track", width: "100%", height: "100%", rx: 3 }),
    share > 0 && svg("rect", { width: percent(Math.max(share, 0.015)), height: "100%", rx: 3 }),
  );
}

/** @param {Point[]} points */
export function sum(points) {
  return points.reduce((total, { value }) => total + value, 0);
}

/**
 * Adds up each `size` neighbours. The same ones stay together as time moves on.
 * @param {Point[]} points
 * @param {number} size
 * @param {number} step
 */
function coarsen(points, size, step) {
  /** @type {Map<number, Point>} */
  const groups = new Map();
  for (const { time, value } of points) {
    const key = Math.floor(Date.parse(time) / 1000 / (size * step));
    const group = groups.get(key) ?? { time, value: 0 };
    groups.set(key, { ...group, value: group.value + value });
  }
  return [...groups.values()];
}

/**
 * Amounts over time.
 * @param {object} series
 * @param {string} series.title
 * @param {Point[]} series.steps
 * @param {(value: number) => string} series.format
 * @param {number} series.step In seconds.
 * @param {string} [series.aside]
 * @param {string} [series.tone]
 */
export function chart({ title, steps, format, step, aside, tone = "busy" }) {
  const size = Math.ceil(steps.length / MOST_BARS);
  const points = coarsen(steps, size, step);
  const peak = Math.max(0, ...points.map(({ value }) => value));
  const width = 1 / points.length;
  const bars = points.map(({ time, value }, i) => {
    if (value === 0) return null;
    const height = Math.max(value / peak, 0.02);
    return svg(
      "g",
      {},
      svg("title", {}, `${clock(time)}: ${format(value)}`),
      svg("rect", { class: "reach", x: percent(i * width), width: percent(width), height: "100%" }),
      svg("rect", {
        x: percent((i + 0.1) * width),
        y: percent(1 - height),
        width: percent(0.8 * width),
        height: percent(height),
      }),
    );
  });
  const most = peak > 0 ? `peak ${format(peak)} / ${duration(size * step)}` : "";
  return h(
    "figure",
    { class: `card chart ${tone}`, "data-key": title },
    h("figcaption", {}, title),
    h("p", {}, h("strong", {}, format(sum(points))), " ", h("span", { class: "quiet" }, aside)),
    h("div", { class: "axis" }, h("span", {}, most)),
    svg("svg", { role: "img", "aria-label": `${title} over time: ${most || "none"}` }, bars),
    h(
      "div",
      { class: "axis" },
      h("span", {}, points[0] && clock(points[0].time)),
      h("span", {}, "now"),
    ),
  );
}
