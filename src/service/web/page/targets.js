// How far behind each target is, the worst first.

import { bar } from "./chart.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { errorNote, jobsIn, link, quiet, status, table, toneOf } from "./parts.js";

/** @import { Target } from "./types.js" */

const WORST_FIRST = ["unreachable", "failing", "late", "paused", "catching up", "up to date"];
// A few seconds of lag should not fill the bar.
const SHORTEST_SCALE_SECONDS = 600;

/** @param {Target} target */
export function conditionOf(target) {
  if (target.error) return "unreachable";
  if (target.failed > 0) return "failing";
  if (target.late) return "late";
  if (target.paused) return "paused";
  return target.waiting > 0 || target.lag_seconds > 0 ? "catching up" : "up to date";
}

/** @param {Target[]} targets */
export function worstFirst(targets) {
  const rank = (/** @type {Target} */ target) => WORST_FIRST.indexOf(conditionOf(target));
  return targets.toSorted((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
}

/**
 * @param {Target[]} targets
 * @param {boolean} haveJobs A stream's targets have none to link to.
 */
export function targetTable(targets, haveJobs) {
  const scale = Math.max(SHORTEST_SCALE_SECONDS, ...targets.map((each) => each.lag_seconds));
  /** @type {(text: string, target: Target, state?: string) => Node | string} */
  const toJobs = (text, { name }, state) =>
    haveJobs ? link(text, ["jobs"], { place: name, ...jobsIn(state) }) : text;
  /** @type {(number: number, target: Target, state: string) => Node | string} */
  const tables = (number, target, state) =>
    number > 0
      ? toJobs(count(number, target.kind === "store" ? "job" : "table"), target, state)
      : quiet("–");
  return table(worstFirst(targets), ({ name }) => name, [
    {
      title: "Target",
      cell: (target) => [
        h("strong", {}, toJobs(target.name, target)),
        target.kind === "store" && quiet(" second store"),
      ],
    },
    {
      title: "State",
      cell: (target) => [
        status(conditionOf(target)),
        target.paused && conditionOf(target) !== "paused" && quiet(", paused"),
      ],
    },
    {
      title: "Lag",
      kind: "wide",
      cell: (target) => [
        h(
          "div",
          { class: "gauge" },
          target.lag_seconds > 0 ? h("span", {}, duration(target.lag_seconds)) : quiet("–"),
          bar(target.lag_seconds / scale, toneOf(conditionOf(target))),
        ),
        errorNote(target.error),
      ],
    },
    { title: "Behind on", kind: "number", cell: (each) => tables(each.waiting, each, "queued") },
    { title: "Failed", kind: "number", cell: (each) => tables(each.failed, each, "failed") },
  ]);
}
