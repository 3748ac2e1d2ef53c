// What needs a person, then the targets, then the night's work.

import { get } from "./api.js";
import { chart, sum } from "./chart.js";
import { h } from "./dom.js";
import { bytes, count, duration, roughly } from "./format.js";
import { empty, errorNote, jobsIn, link, section, tabs, toneOf } from "./parts.js";
import { href } from "./route.js";
import { conditionOf, targetTable, worstFirst } from "./targets.js";

/** @import { Route } from "./route.js" */
/** @import { Finding, Overview, Target, Throughput, Worker } from "./types.js" */
/** @typedef {{ tone: string, text: string, to?: string, detail?: string | null }} Concern */

/** @type {[seconds: string, text: string][]} */
const PERIODS = [
  ["3600", "Hour"],
  ["", "Day"],
  ["604800", "Week"],
  ["2592000", "Month"],
];

/** Where a person would look next. @param {Target} target */
function findCause({ name, paused, waiting, error }) {
  if (error) return href(["jobs"], { place: name, open: "true" });
  if (paused) return href(["queues"]);
  // It may be waiting for a backup, which is a job of another place.
  return waiting > 0 ? href(["jobs"], { open: "true" }) : href(["streams"]);
}

/**
 * @param {Target} target
 * @param {Worker} [stream]
 * @returns {Concern[]}
 */
function targetConcerns(target, stream) {
  const condition = conditionOf(target);
  const behind = target.lag_seconds > 0 ? `${duration(target.lag_seconds)} behind` : "";
  /** @type {Record<string, string>} */
  const sayings = {
    unreachable: `cannot be reached${behind && `, and is ${behind}`}`,
    failing: `has ${count(target.failed, "failed table")}${behind && `, and is ${behind}`}`,
    late: `is ${target.paused ? "paused, and " : ""}${behind}`,
  };
  // The overview has a stream's lag and errors among those of its targets, but not its tables.
  if (!sayings[condition] || (stream && condition !== "failing")) return [];
  const text = `${target.name}${stream ? ` (stream ${stream.name})` : ""} ${sayings[condition]}`;
  const to = stream ? href(["streams"]) : findCause(target);
  return [{ tone: toneOf(condition), text, to }];
}

/**
 * @param {Overview} overview
 * @param {Worker[]} workers
 * @param {Finding[]} findings
 */
function findConcerns(overview, workers, findings) {
  const critical = findings.filter(({ severity }) => severity === "critical").length;
  /** @type {(Concern | false | "" | null)[]} */
  const all = [
    overview.error && { tone: "bad", text: "Events cannot be accepted", detail: overview.error },
    ...worstFirst(overview.targets).flatMap((target) => targetConcerns(target)),
    ...workers.flatMap((worker) => worker.targets.flatMap((each) => targetConcerns(each, worker))),
    ...workers
      .filter(({ state }) => state === "restarting")
      .map(({ kind, name, error }) => ({
        tone: "bad",
        text: `${name} (${kind}) has stopped, and will be restarted`,
        to: href([kind === "replicate" || kind === "archive" ? "streams" : "health"]),
        detail: error,
      })),
    overview.failed_jobs > 0 && {
      tone: "bad",
      text: `${count(overview.failed_jobs, "job")} failed`,
      to: href(["jobs"], jobsIn("failed")),
    },
    critical > 0 && {
      tone: "bad",
      text: `Doctor has ${count(critical, "critical finding")}`,
      to: href(["health"]),
    },
    overview.config_error && {
      tone: "warn",
      text: "The new configuration was refused, and the old one still holds",
      detail: overview.config_error,
    },
  ];
  const concerns = /** @type {Concern[]} */ (all.filter(Boolean));
  return concerns.sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}

/** @param {Concern[]} concerns */
function verdict(concerns) {
  const { length } = concerns;
  const title = length
    ? `${count(length, "thing")} ${length === 1 ? "needs" : "need"} attention`
    : "Nothing is late";
  const items = concerns.map(({ tone, text, to, detail }) =>
    h(
      "li",
      {},
      h("span", { class: `status ${tone}` }, to ? h("a", { href: to }, text) : text),
      errorNote(detail ?? null),
    ),
  );
  const tone = concerns[0]?.tone ?? "good";
  const list = length > 0 && h("ul", {}, items);
  return h("div", { class: `card verdict ${tone}` }, h("h1", {}, title), list);
}

/** @param {Overview} overview */
function counts(overview) {
  /** @type {[string, number, string, string?][]} */
  const figures = [
    ["Open events", overview.open_events, "events"],
    ["Running jobs", overview.running_jobs, "jobs", "running"],
    ["Queued jobs", overview.queued_jobs, "jobs", "queued"],
    ["Failed jobs", overview.failed_jobs, "jobs", "failed"],
    ["Failed events", overview.failed_events, "events", "failed"],
    ["Tables", overview.tables, "tables"],
  ];
  const links = figures.map(([title, number, view, state]) => {
    const figure = h("strong", { class: state === "failed" && number > 0 && "bad" }, count(number));
    return link(
      [h("span", {}, title), figure],
      [view],
      view === "jobs" ? jobsIn(state) : { state },
    );
  });
  return h("div", { class: "card counts" }, links);
}

/** @param {Overview} overview */
function charts({ throughput, step_seconds, targets }) {
  /** @typedef {Exclude<keyof Throughput, "time">} Figure */
  /** @param {Figure} key */
  const series = (key) => ({
    step: step_seconds,
    steps: throughput.map((each) => ({ time: each.time, value: each[key] })),
  });
  /** @param {Figure} key */
  const rows = (key) => `${roughly(sum(series(key).steps))} rows`;
  return h(
    "div",
    { class: "charts" },
    chart({ title: "Events done", format: count, ...series("events") }),
    chart({
      title: "Backed up",
      format: bytes,
      aside: rows("backup_rows"),
      ...series("backup_bytes"),
    }),
    chart({
      title: "Delivered to targets",
      format: bytes,
      aside: rows("restore_rows"),
      ...series("restore_bytes"),
    }),
    targets.some(({ kind }) => kind === "store") &&
      chart({ title: "Copied to second stores", format: bytes, ...series("copy_bytes") }),
    chart({ title: "Failures", format: count, tone: "bad", ...series("failures") }),
  );
}

/** @param {Route} route */
export async function showOverview({ query }) {
  /** @type {[Overview, { workers: Worker[] }, { findings: Finding[] }]} */
  const [overview, { workers }, { findings }] = await Promise.all([
    get(["overview"], { period: query.period }),
    get(["workers"]),
    get(["findings"]),
  ]);
  return [
    h(
      "div",
      { class: "top" },
      verdict(findConcerns(overview, workers, findings)),
      counts(overview),
    ),
    section(
      "Targets",
      null,
      overview.targets.length
        ? targetTable(overview.targets, true)
        : empty("No [[mirror]] in the configuration has a target."),
    ),
    section("Throughput", tabs("period", PERIODS), charts(overview)),
  ];
}
