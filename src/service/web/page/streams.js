// The [[replicate]] and [[archive]] entries.

import { get } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, duration } from "./format.js";
import { ago, empty, facts, heading, note, quiet, section, status } from "./parts.js";
import { targetTable } from "./targets.js";

/** @import { Worker } from "./types.js" */

/** @param {Worker} worker */
function card(worker) {
  const { lag_seconds, lag_messages, retained_wal_bytes, error } = worker;
  const isDown = worker.state === "restarting";
  return h(
    "article",
    { class: "card padded", "data-key": worker.name },
    h(
      "div",
      { class: "heading" },
      h("h3", {}, worker.name, " ", quiet(`${worker.source} → ${worker.store}`)),
      status(worker.state),
    ),
    facts({
      Lag: lag_seconds !== null && duration(lag_seconds),
      "Messages behind": lag_messages !== null && count(lag_messages),
      "Retained WAL": retained_wal_bytes !== null && bytes(retained_wal_bytes),
      Rows: count(worker.rows),
      Restarts: count(worker.restarts),
      [isDown ? "Stopped" : "Started"]: ago(worker.since),
      "Next try": ago(worker.retry_at),
    }),
    error && (isDown ? h("pre", { class: "problem" }, error) : note(`Last stopped by: ${error}`)),
    worker.targets.length > 0 && targetTable(worker.targets, false),
  );
}

export async function showStreams() {
  /** @type {{ workers: Worker[] }} */
  const { workers } = await get(["workers"]);
  /** @param {Worker["kind"]} kind */
  const cards = (kind) => {
    const chosen = workers.filter((worker) => worker.kind === kind);
    return chosen.length ? chosen.map(card) : empty(`The configuration has no [[${kind}]].`);
  };
  return [
    heading("Streams and archives"),
    section("Streams", null, cards("replicate")),
    section("Archives", null, cards("archive")),
  ];
}
