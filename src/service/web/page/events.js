// What the scheduler has sent, and how far each event has come.

import { get } from "./api.js";
import { h } from "./dom.js";
import { duration, moment, secondsBetween } from "./format.js";
import {
  ago,
  empty,
  errorNote,
  facts,
  heading,
  link,
  pager,
  searchBox,
  section,
  stateTabs,
  status,
  table,
} from "./parts.js";

/** @import { Route } from "./route.js" */
/** @import { EtlEvent } from "./types.js" */

/** @param {EtlEvent} event */
function tableLink({ store, table }) {
  return link(table, ["tables", store, table]);
}

/** @param {EtlEvent} event */
function took({ accepted, finished }) {
  return finished && duration(secondsBetween(accepted, finished));
}

/** @param {EtlEvent} event */
function reach({ backup, targets }) {
  if (backup.state !== "done") return "Not backed up";
  const done = targets.filter(({ state }) => state === "done").length;
  return targets.length ? `${done} of ${targets.length} targets` : "Backed up";
}

/** @param {EtlEvent[]} events */
function eventTable(events) {
  return table(events, ({ id }) => id, [
    { title: "Event", cell: ({ id }) => h("div", { class: "name" }, link(id, ["events", id])) },
    { title: "State", cell: ({ state }) => status(state) },
    {
      title: "Table",
      kind: "wide",
      cell: (event) => [h("strong", {}, tableLink(event)), errorNote(event.error)],
    },
    { title: "Source", cell: ({ source }) => source },
    { title: "Reached", cell: reach },
    { title: "Took", kind: "number", cell: took },
    { title: "Accepted", kind: "number", cell: ({ accepted }) => ago(accepted) },
  ]);
}

/** @param {Route} route */
export async function showEvents({ query }) {
  /** @type {{ events: EtlEvent[], next: string | null }} */
  const { events, next } = await get(["events"], query);
  return [
    heading("Events"),
    h(
      "div",
      { class: "tools filters" },
      stateTabs(["running", "queued", "failed", "done"]),
      searchBox("table", "A table's whole name", "onchange"),
    ),
    events.length ? eventTable(events) : empty("No such events."),
    pager(next),
  ];
}

/** @param {Route} route */
export async function showEvent({ path }) {
  /** @type {EtlEvent} */
  const event = await get(path);
  const { diff } = event;
  const steps = [
    { ...event.backup, work: "Backup" },
    ...event.targets.map((step) => ({ ...step, work: "Restore" })),
    ...event.copies.map((step) => ({ ...step, work: "Copy" })),
  ];
  return [
    heading(`Event ${event.id}`),
    h(
      "div",
      { class: "card padded" },
      facts({
        State: status(event.state),
        Table: tableLink(event),
        Source: event.source,
        Partitions: event.partitions.join(", "),
        Diff: diff && (diff.valid ? `${diff.table}, ${diff.column} = ${diff.value}` : "Not valid"),
        Version: event.version,
        Accepted: moment(event.accepted),
        Took: took(event),
      }),
    ),
    section(
      "Steps",
      null,
      table(steps, ({ work, name }) => `${work} ${name}`, [
        { title: "Work", cell: ({ work }) => work },
        { title: "Place", cell: ({ name }) => h("strong", {}, name) },
        {
          title: "State",
          kind: "wide",
          cell: (step) => [status(step.state), errorNote(step.error)],
        },
        { title: "Job", kind: "number", cell: ({ job }) => job && link(job, ["jobs", job]) },
        { title: "Finished", kind: "number", cell: ({ finished }) => ago(finished) },
      ]),
    ),
  ];
}
