// A table's chain: a square for each snapshot, and a dot for each change set.

import { percent } from "./chart.js";
import { h, svg } from "./dom.js";
import { clock, count, moment } from "./format.js";
import { toneOf } from "./parts.js";

/** @import { Chain, Link, Table } from "./types.js" */

const SLOTS = 20;
const SLOT_WIDTH = 10;
const LINE_Y = 84;
const TALLEST_STEM = 64;
const FLAG_HEIGHT = 18;

/** A change set that was rebased has a snapshot too. @param {Link} link */
function isSnapshot({ kind, base }) {
  return kind === "snapshot" || base;
}

/**
 * Its last versions, small enough for a list. One path draws all marks of a kind.
 * @param {Table} table
 */
export function smallTimeline({ chain }) {
  const x = (/** @type {number} */ i) => (SLOTS - chain.length + i + 0.5) * SLOT_WIDTH;
  /** @type {(shape: string, fits: (link: Link) => boolean) => string} */
  const path = (shape, fits) =>
    chain.map((link, i) => (fits(link) ? `M${x(i)} 6${shape}` : "")).join("");
  const square = "m-4-4h8v8h-8z";
  const snapshots = chain.filter(isSnapshot).length;
  const label = `${count(snapshots, "snapshot")} among its last ${count(chain.length, "version")}`;
  return svg(
    "svg",
    { class: "timeline", width: SLOTS * SLOT_WIDTH, height: 12, role: "img" },
    svg("title", {}, label),
    svg("line", { x1: x(0), y1: 6, x2: x(chain.length - 1), y2: 6 }),
    svg("path", { class: "dots", d: path("h0", ({ kind }) => kind === "changes") }),
    svg("path", { class: "snapshot", d: path(square, isSnapshot) }),
    svg("path", { class: "dropped", d: path(square, ({ kind }) => kind === "dropped") }),
  );
}

/**
 * @param {Link} link
 * @param {number} height Of its stem.
 */
function mark(link, height) {
  const text = `Version ${link.version}, ${link.kind}: ${count(link.rows, "row")}`;
  const square = { x: -6, y: LINE_Y - 6, width: 12, height: 12, rx: 2 };
  return [
    svg("title", {}, `${text}\n${moment(link.time)}`),
    svg("line", { class: "stem", y1: LINE_Y, y2: LINE_Y - height }),
    isSnapshot(link) || link.kind === "dropped"
      ? svg("rect", { ...square, class: link.kind === "dropped" ? "dropped" : "snapshot" })
      : svg("circle", { cy: LINE_Y, r: 4 }),
  ];
}

/**
 * The versions in order, with a stem for their rows and a flag where each target stands.
 * @param {Chain} table
 */
export function timeline({ chain, version, targets, has_earlier }) {
  const place = (/** @type {number} */ i) => (i + 0.5) / chain.length;
  const most = Math.max(1, ...chain.map(({ rows }) => rows));
  const base = chain.findLastIndex((link) => link.base);
  const marks = chain.map((link, i) => {
    const height = (TALLEST_STEM * Math.log1p(link.rows)) / Math.log1p(most);
    const x = percent(place(i));
    return svg("svg", { x, class: i < base && "superseded" }, mark(link, height));
  });

  // A target whose version is on another page has no flag on this one.
  const last = chain.at(-1)?.version ?? 0;
  const flags = targets
    .filter(({ applied }) => last === version || (applied ?? 0) <= last)
    .map((target) => ({
      target,
      at: chain.findLastIndex((link) => link.version <= (target.applied ?? 0)),
    }))
    .filter(({ at }) => at >= 0)
    .sort((a, b) => a.at - b.at)
    .map(({ target, at }, row) => {
      const y = LINE_Y + 26 + row * FLAG_HEIGHT;
      const isRight = place(at) > 0.5;
      return svg(
        "svg",
        { x: percent(place(at)), class: `flag ${toneOf(target.state)}` },
        svg("line", { y1: LINE_Y + 9, y2: y + 3 }),
        svg("text", { x: isRight ? -6 : 6, y, "text-anchor": isRight && "end" }, target.name),
      );
    });

  const start = has_earlier ? 0 : place(0);
  const end = place(chain.length - 1);
  const ends = [chain[0], chain.at(-1)].map((link) => link && clock(link.time));
  return h(
    "figure",
    { class: "card chart" },
    svg(
      "svg",
      {
        class: "timeline",
        width: "100%",
        height: LINE_Y + 18 + flags.length * FLAG_HEIGHT,
        role: "img",
        "aria-label": `Timeline of the ${count(chain.length, "version")} listed below`,
      },
      svg("line", { x1: percent(start), x2: percent(end), y1: LINE_Y, y2: LINE_Y }),
      flags,
      marks,
    ),
    h(
      "figcaption",
      { class: "axis" },
      h("span", {}, ends[0]),
      h("span", {}, "■ snapshot   ● changes   height: rows, logarithmic"),
      h("span", {}, ends[1]),
    ),
  );
}
