// Bars. Positions are percentages, so that a drawing fits any width with its text undistorted.

import { h, svg } from "./dom.js";
import { clock } from "./format.js";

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

/**
 * One bar for each step of time.
 * @param {object} series
 * @param {string} series.title
 * @param {{ time: string, value: number }[]} series.points
 * @param {(value: number) => string} series.format
 * @param {string} series.step
 * @param {string} [series.aside]
 * @param {string} [series.tone]
 */
export function chart({ title, points, format, step, aside, tone = "busy" }) {
  const total = points.reduce((sum, { value }) => sum + value, 0);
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
  const most = peak > 0 ? `peak ${format(peak)} in ${step}` : "";
  return h(
    "figure",
    { class: `card chart ${tone}`, "data-key": title },
    h("figcaption", {}, title),
    h("p", {}, h("strong", {}, format(total)), " ", h("span", { class: "quiet" }, aside)),
    svg("svg", { role: "img", "aria-label": `${title} over time: ${most || "none"}` }, bars),
    h(
      "div",
      { class: "axis" },
      h("span", {}, points[0] && clock(points[0].time)),
      h("span", {}, most),
      h("span", {}, "now"),
    ),
  );
}
