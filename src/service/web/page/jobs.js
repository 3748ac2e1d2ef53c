// The list of jobs, and one job.

import { act, ask } from "./actions.js";
import { get, send } from "./api.js";
import { bar } from "./chart.js";
import { h } from "./dom.js";
import { bytes, capitalised, count, duration, moment, secondsBetween } from "./format.js";
import {
  actionButton,
  ago,
  chooser,
  empty,
  errorNote,
  facts,
  heading,
  link,
  note,
  pager,
  quiet,
  searchBox,
  stateTabs,
  status,
  table,
  toggle,
} from "./parts.js";

/** @import { Route } from "./route.js" */
/** @import { Job, Queue } from "./types.js" */

const KINDS = ["backup", "restore", "copy", "rebase", "expire"];
const PREPOSITIONS = { backup: "from", restore: "to", copy: "to", rebase: "in", expire: "in" };

/** `Restore to standby` @param {Job} job */
function describe({ kind, place }) {
  return `${capitalised(kind)} ${PREPOSITIONS[kind]} ${place}`;
}

/** @param {Job} job */
function state(job) {
  if (job.retry_at) return [status("retrying"), note(ago(job.retry_at))];
  if (job.state === "failed" && !job.open)
    return [status("superseded", "Failed"), note("taken over")];
  const { progress } = job;
  return [
    status(job.state),
    progress !== null &&
      h("div", { class: "gauge note" }, bar(progress, "busy"), `${Math.floor(progress * 100)}%`),
  ];
}

/** @param {Job} job */
function subject(job) {
  return job.table ? link(job.table, ["tables", job.store, job.table]) : quiet("All tables");
}

/** @param {Job} job */
function took(job) {
  const isTimed = job.started && (job.finished || job.state === "running");
  return isTimed && duration(secondsBetween(job.started ?? "", job.finished));
}

/** @param {Job} job */
function buttons(job) {
  if (!job.open) return null;
  const name = `job ${job.id}`;
  const retry = async () => {
    await send("POST", ["jobs", job.id, "retry"]);
    return `Job ${job.id} is queued again`;
  };
  const cancel = () =>
    ask({
      title: `Cancel ${name}?`,
      body: [
        h("p", {}, `${describe(job)}: `, h("strong", {}, job.table ?? "all tables")),
        h("p", {}, "Its events end as failed. You can retry it later."),
      ],
      confirm: "Cancel the job",
      destroys: true,
      action: async () => {
        await send("POST", ["jobs", job.id, "cancel"]);
        return `Cancelled ${name}`;
      },
    });
  const mayRetry = job.state === "failed" || job.state === "cancelled" || job.retry_at !== null;
  return [
    mayRetry && actionButton("Retry", name, () => act(retry)),
    job.state !== "cancelled" && actionButton("Cancel", name, cancel),
  ];
}

/** @param {Job[]} jobs */
function jobTable(jobs) {
  return table(jobs, ({ id }) => id, [
    { title: "Job", cell: ({ id }) => link(id, ["jobs", id]) },
    { title: "State", cell: state },
    {
      title: "Table",
      kind: "wide",
      cell: (job) => [
        h("strong", {}, subject(job)),
        errorNote(job.error) || (job.outcome && note(job.outcome)),
      ],
    },
    { title: "Work", cell: (job) => [describe(job), job.cause !== "event" && note(job.cause)] },
    {
      title: "Rows",
      kind: "number",
      cell: (job) => job.rows > 0 && [count(job.rows), job.bytes > 0 && note(bytes(job.bytes))],
    },
    { title: "Took", kind: "number", cell: took },
    { title: "Queued", kind: "number", cell: (job) => ago(job.created) },
    { title: "Actions", kind: "buttons", cell: buttons },
  ]);
}

/** @param {Route} route */
export async function showJobs({ query }) {
  /** @type {[{ jobs: Job[], next: string | null }, { queues: Queue[] }]} */
  const [{ jobs, next }, { queues }] = await Promise.all([get(["jobs"], query), get(["queues"])]);
  const places = queues.map(({ place }) => place);
  return [
    heading("Jobs"),
    h(
      "div",
      { class: "tools filters" },
      stateTabs(["running", "queued", "failed", "done", "cancelled"]),
      chooser("kind", KINDS),
      chooser("place", places),
      query.queue && chooser("queue", []),
      toggle("open", "Only unresolved"),
      searchBox("table", "A table's whole name", "onchange"),
    ),
    jobs.length ? jobTable(jobs) : empty("No such jobs."),
    pager(next),
  ];
}

/** @param {Route} route */
export async function showJob({ path }) {
  /** @type {Job} */
  const job = await get(path);
  return [
    heading(`Job ${job.id}`, buttons(job)),
    job.error &&
      h(
        "div",
        { class: "card verdict bad", "data-key": "error" },
        h("pre", {}, job.error),
        job.hint && note(capitalised(job.hint)),
      ),
    h(
      "div",
      { class: "card padded" },
      facts({
        State: state(job),
        Work: describe(job),
        Table: subject(job),
        Store: job.store,
        Version: job.version,
        Outcome: job.outcome,
        Cause: job.events > 1 ? `${count(job.events, "event")}, merged` : job.cause,
        Queue: link(job.queue, ["jobs"], { queue: job.queue }),
        Rows: count(job.rows),
        Size: bytes(job.bytes),
        Attempts: job.attempts,
        Took: took(job),
        Queued: moment(job.created),
        Started: job.started && moment(job.started),
        Finished: job.finished && moment(job.finished),
      }),
    ),
  ];
}
