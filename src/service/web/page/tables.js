// The list of tables. The service searches and pages it, so its length costs the page nothing.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import {
  ago,
  empty,
  heading,
  link,
  pager,
  quiet,
  searchBox,
  status,
  table,
  tabs,
} from "./parts.js";
import { smallTimeline } from "./timeline.js";

/** @import { Route } from "./route.js" */
/** @import { Table } from "./types.js" */

/** Names only the targets that lack something. @param {Table} table */
function standing({ targets }) {
  const lacking = targets.filter(({ state }) => state !== "following");
  if (!targets.length) return quiet("None");
  if (!lacking.length) return status("following", quiet("Up to date"));
  return lacking.map(({ name, state, lag_seconds }) => {
    const lag = state === "behind" && lag_seconds > 0 ? ` ${duration(lag_seconds)}` : "";
    return h("div", {}, status(state, `${name}${lag} ${state}`));
  });
}

/** @param {Table[]} tables */
function list(tables) {
  return table(tables, (each) => `${each.store} ${each.table}`, [
    {
      title: "Table",
      kind: "wide",
      cell: ({ store, table, dropped }) => [
        h("strong", {}, link(table, ["tables", store, table])),
        dropped && quiet(" dropped"),
      ],
    },
    { title: "Targets", cell: standing },
    { title: "Chain", cell: (each) => each.chain.length > 0 && smallTimeline(each) },
    { title: "Changed", kind: "number", cell: ({ chain }) => ago(chain.at(-1)?.time ?? null) },
    { title: "Change sets", kind: "number", cell: ({ links }) => count(links) },
    { title: "Store", cell: ({ store }) => quiet(store) },
  ]);
}

/** @param {Route} route */
export async function showTables({ query }) {
  /** @type {{ tables: Table[], next: string | null, total: number }} */
  const { tables, next, total } = await get(["tables"], query);
  const isFiltered = query.search || query.behind;
  return [
    heading("Tables", h("span", { class: "quiet", role: "status" }, count(total, "table"))),
    h(
      "div",
      { class: "tools filters" },
      tabs("behind", [
        ["", "All"],
        ["true", "Behind"],
      ]),
      searchBox("search", "Search tables", "oninput"),
    ),
    tables.length
      ? list(tables)
      : empty(isFiltered ? "No such tables." : "A table appears here with its first backup."),
    pager(next, "First", "Next"),
  ];
}
