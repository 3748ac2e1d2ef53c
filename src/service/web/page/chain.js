// One table: its timeline, where each target stands, and its versions.

import { get } from "./api.js";
import { h } from "./dom.js";
import { bytes, capitalised, count, duration, moment } from "./format.js";
import {
  actionButton,
  empty,
  errorNote,
  heading,
  link,
  pager,
  quiet,
  section,
  status,
  table,
} from "./parts.js";
import { restore, resume } from "./restore.js";
import { timeline } from "./timeline.js";

/** @import { Route } from "./route.js" */
/** @import { Chain } from "./types.js" */

/** @param {Chain} chain */
function targets(chain) {
  return table(chain.targets, ({ name }) => name, [
    { title: "Target", cell: ({ name }) => h("strong", {}, name) },
    { title: "State", kind: "wide", cell: ({ state, error }) => [status(state), errorNote(error)] },
    { title: "Version", kind: "number", cell: ({ applied }) => applied },
    {
      title: "Lag",
      kind: "number",
      cell: ({ lag_seconds }) => lag_seconds > 0 && duration(lag_seconds),
    },
    {
      title: "Actions",
      kind: "buttons",
      cell: (target) =>
        ["pinned", "paused"].includes(target.state) &&
        actionButton("Resume", `on ${target.name}`, () => resume(chain, target)),
    },
  ]);
}

/** @param {Chain} chain */
function versions(chain) {
  return table(chain.chain.toReversed(), ({ version }) => version, [
    { title: "Version", cell: ({ version }) => h("strong", {}, version) },
    { title: "Time", cell: ({ time }) => moment(time) },
    {
      title: "Kind",
      kind: "wide",
      cell: ({ kind, base, diff_value }) => [
        capitalised(kind),
        base && quiet(" · base"),
        diff_value && quiet(` · ${diff_value}`),
      ],
    },
    { title: "Rows", kind: "number", cell: ({ rows }) => count(rows) },
    { title: "Size", kind: "number", cell: (each) => bytes(each.bytes) },
    {
      title: "Actions",
      kind: "buttons",
      cell: (each) =>
        each.kind !== "dropped" &&
        chain.targets.length > 0 &&
        actionButton("Restore", `version ${each.version}`, () => restore(chain, each)),
    },
  ]);
}

/** @param {Route} route */
export async function showChain({ path, query }) {
  /** @type {Chain} */
  const chain = await get(path, { before: query.after });
  const [oldest] = chain.chain;
  return [
    heading(
      chain.table,
      quiet(`${chain.dropped ? "Dropped at the source; kept in" : "In"} ${chain.store}`),
      link("Its jobs", ["jobs"], { table: chain.table }),
      link("Its events", ["events"], { table: chain.table }),
    ),
    oldest ? timeline(chain) : empty("It has no backup yet."),
    chain.targets.length > 0 && section("Targets", null, targets(chain)),
    oldest && section("Versions", null, versions(chain)),
    pager(chain.has_earlier && oldest ? oldest.version : null),
  ];
}
