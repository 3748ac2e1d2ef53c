// What doctor has found, and what guard has done.

import { get } from "./api.js";
import { h } from "./dom.js";
import { capitalised, count } from "./format.js";
import {
  ago,
  empty,
  errorNote,
  heading,
  note,
  pager,
  quiet,
  section,
  status,
  table,
  tabs,
} from "./parts.js";

/** @import { Route } from "./route.js" */
/** @import { Finding, GuardAction, Worker } from "./types.js" */

const MOST_FINDINGS = 100;

/** @param {Finding} finding */
function card({ place, check, object, severity, evidence, fix, since }) {
  return h(
    "article",
    { class: "card padded finding", "data-key": `${place} ${check} ${object}` },
    h(
      "div",
      { class: "heading" },
      h("h3", {}, status(severity), " ", object),
      quiet(`${check} on ${place}, first found `, ago(since)),
    ),
    h("p", {}, evidence),
    fix && h("pre", {}, fix),
  );
}

/**
 * @param {Finding[]} all
 * @param {string | undefined} severity
 */
function findingList(all, severity) {
  const chosen = all.filter((finding) => !severity || finding.severity === severity);
  if (!chosen.length) return empty("No findings.");
  const hidden = chosen.length - MOST_FINDINGS;
  return [
    ...chosen.slice(0, MOST_FINDINGS).map(card),
    hidden > 0 && note(`And ${count(hidden)} more, which caravan doctor lists.`),
  ];
}

/** @param {Finding[]} all */
function severityTabs(all) {
  /** @type {[string, string][]} */
  const choices = ["critical", "warning", "info"].map((severity) => {
    const number = all.filter((finding) => finding.severity === severity).length;
    return [severity, `${capitalised(severity)} ${count(number)}`];
  });
  return tabs("severity", [["", "All"], ...choices]);
}

/** @param {Worker[]} watchers */
function watcherTable(watchers) {
  return table(watchers, ({ kind, name }) => `${kind} ${name}`, [
    { title: "Place", cell: ({ source }) => h("strong", {}, source) },
    { title: "Watcher", cell: ({ kind }) => capitalised(kind) },
    {
      title: "State",
      kind: "wide",
      cell: ({ state, error }) => [
        status(state, state === "waiting" ? "Between runs" : undefined),
        state === "restarting" && errorNote(error),
      ],
    },
    { title: "Since", kind: "number", cell: ({ since }) => ago(since) },
  ]);
}

/** @param {GuardAction[]} actions */
function actionTable(actions) {
  return table(actions, ({ time, pid, rule }) => `${time} ${pid} ${rule}`, [
    { title: "When", cell: ({ time }) => ago(time) },
    { title: "Place", cell: ({ place }) => place },
    {
      title: "Action",
      cell: ({ action, applied }) => [capitalised(action), !applied && note("only reported")],
    },
    {
      title: "Rule",
      kind: "wide",
      cell: ({ rule, reason }) => [h("strong", {}, rule), note(reason)],
    },
    { title: "Session", cell: ({ role, pid }) => [role, note(`pid ${pid}`)] },
  ]);
}

/** @param {Route} route */
export async function showHealth({ query }) {
  /** @type {[{ findings: Finding[] }, { workers: Worker[] }, { actions: GuardAction[], next: string | null }]} */
  const [{ findings }, { workers }, { actions, next }] = await Promise.all([
    get(["findings"]),
    get(["workers"]),
    get(["guard-actions"], { after: query.after }),
  ]);
  const watchers = workers.filter(({ kind }) => kind === "doctor" || kind === "guard");
  /** @param {Worker["kind"]} kind */
  const absent = (kind) =>
    !watchers.some((each) => each.kind === kind) && empty(`The configuration has no [[${kind}]].`);
  return [
    heading("Health"),
    watchers.length > 0 && watcherTable(watchers),
    section(
      "Doctor's findings",
      findings.length > 0 && severityTabs(findings),
      absent("doctor") || findingList(findings, query.severity),
    ),
    section(
      "Guard's actions",
      null,
      actions.length ? actionTable(actions) : absent("guard") || empty("No rule has been broken."),
      pager(next),
    ),
  ];
}
