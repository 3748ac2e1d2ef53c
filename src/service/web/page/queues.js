// Each place's queues, with their pauses and limits.

import { act, ask } from "./actions.js";
import { get, send } from "./api.js";
import { h } from "./dom.js";
import { capitalised, count } from "./format.js";
import { actionButton, empty, heading, link, note, quiet, status, table } from "./parts.js";

/** @import { Queue } from "./types.js" */

const MOST_RUNS = 64;

/**
 * @param {string} label
 * @param {string} name
 * @param {number} value
 * @param {{ min?: number, max?: number }} [range]
 */
function numberField(label, name, value, range) {
  return h(
    "label",
    {},
    label,
    h("input", { type: "number", name, value, required: true, ...range }),
  );
}

/** @param {Queue} queue */
function edit(queue) {
  const limits = queue.lanes.map(({ kind, limit }) =>
    numberField(
      `${capitalised(kind)}: ${kind === "copy" ? "files" : "runs"} at once`,
      kind,
      limit,
      { min: 1, max: MOST_RUNS },
    ),
  );
  const before = new Map(queue.lanes.map(({ kind, limit }) => [kind, limit]));
  before.set("priority", queue.priority);
  ask({
    title: `Queue ${queue.name}`,
    body: [
      limits,
      queue.name !== queue.place &&
        numberField("Priority: higher goes first", "priority", queue.priority),
    ],
    confirm: "Save",
    action: async (values) => {
      // A limit that is left alone may go on following that of the place.
      const change = [...values]
        .filter(([name, value]) => Number(value) !== before.get(name))
        .map(([name, value]) => [name, Number(value)]);
      await send("PATCH", ["queues", queue.name], Object.fromEntries(change));
      return `Changed ${queue.name}`;
    },
  });
}

/** @param {Queue} queue */
function buttons(queue) {
  const toggle = async () => {
    await send("PATCH", ["queues", queue.name], { paused: !queue.paused });
    return `${queue.paused ? "Resumed" : "Paused"} ${queue.name}`;
  };
  const pause = actionButton(queue.paused ? "Resume" : "Pause", queue.name, () => act(toggle));
  // The two are one button, which keeps the focus.
  if (pause) pause.dataset.key = "pause";
  return [
    pause,
    queue.lanes.length > 0 && actionButton("Limits", `of ${queue.name}`, () => edit(queue)),
  ];
}

/**
 * @param {Queue} queue
 * @param {string} kind
 */
function lane(queue, kind) {
  const found = queue.lanes.find((each) => each.kind === kind);
  if (!found) return null;
  const { running, waiting, limit } = found;
  /** @type {(number: number, state: string) => Node} */
  const jobs = (number, state) =>
    link(`${count(number)} ${state}`, ["jobs"], { queue: queue.name, kind, state });
  return [
    running > 0 && jobs(running, "running"),
    running > 0 && waiting > 0 && ", ",
    waiting > 0 && jobs(waiting, "queued"),
    running + waiting === 0 && quiet("Idle"),
    note(`limit ${limit}`),
  ];
}

export async function showQueues() {
  /** @type {{ queues: Queue[] }} */
  const { queues } = await get(["queues"]);
  if (!queues.length) return [heading("Queues"), empty("The configuration has no [[mirror]].")];
  const pausedPlaces = queues.filter(({ paused }) => paused).map(({ name }) => name);
  const kinds = ["backup", "restore", "copy"].filter((kind) =>
    queues.some((queue) => lane(queue, kind)),
  );
  /** @param {Queue} queue */
  const state = ({ paused, place }) => {
    if (paused) return status("paused");
    return pausedPlaces.includes(place) ? status("paused", "Paused with its place") : quiet("Open");
  };
  return [
    heading("Queues", quiet("A place's pause and limits also hold for the queues under it")),
    table(queues, ({ name }) => name, [
      {
        title: "Queue",
        cell: ({ name, place, priority }) =>
          name === place
            ? h("strong", {}, name)
            : h("div", { class: "nested" }, name, note(`priority ${priority}`)),
      },
      { title: "State", cell: state },
      ...kinds.map((kind) => ({
        title: capitalised(kind),
        cell: (/** @type {Queue} */ queue) => lane(queue, kind),
      })),
      { title: "Actions", kind: "buttons", cell: buttons },
    ]),
  ];
}
