// The two orders for a target's table, each after a confirmation.

import { ask } from "./actions.js";
import { get, send } from "./api.js";
import { h, patch } from "./dom.js";
import { moment } from "./format.js";
import { link, note } from "./parts.js";

/** @import { Job, Link, Overview, Table, TableTarget, Target } from "./types.js" */

/**
 * @param {Table} table
 * @param {"restore" | "resume"} verb
 * @param {object} body
 */
async function order({ store, table }, verb, body) {
  /** @type {Job} */
  const { id } = await send("POST", ["tables", store, table, verb], body);
  return ["Queued as ", link(`job ${id}`, ["jobs", id])];
}

/**
 * What makes a restore to this target cost more, or come later, than a person would think.
 * @param {TableTarget | undefined} standing
 * @param {Target | undefined} target
 */
function warnings(standing, target) {
  const delay = target?.error ? "cannot be reached" : target?.paused && "is paused";
  return [
    standing?.state === "held" && [
      h(
        "p",
        { class: "problem" },
        "It is held there. Rows written on the target are in no backup.",
      ),
      note(standing.error),
    ],
    delay &&
      h("p", { class: "problem" }, `${target?.name} ${delay}: the restore runs once that is over.`),
  ];
}

/**
 * @param {Table} table
 * @param {Link} link
 */
export async function restore(table, { version, time }) {
  /** @type {Overview | null} */
  const overview = await get(["overview"], { period: 60 }).catch(() => null);
  const cautions = h("div", { role: "alert" });
  const isChosen = (/** @type {{ name: string }} */ { name }) => name === select.value;
  const onchange = () =>
    patch(cautions, ...warnings(table.targets.find(isChosen), overview?.targets.find(isChosen)));
  // No target is chosen beforehand, so that a stray Enter overwrites nothing.
  const select = h(
    "select",
    { name: "target", required: true, onchange },
    h("option", { value: "" }, "Choose…"),
    table.targets.map(({ name, state }) => h("option", { value: name }, `${name} (${state})`)),
  );
  const name = h("strong", {}, table.table);
  // A newer one may arrive before the job runs, and naming this one would then pin the table.
  const isLatest = version === table.version;
  const rows = isLatest ? "the latest version" : moment(time);
  ask({
    title: isLatest ? "Restore the latest version?" : `Restore version ${version}?`,
    body: [
      h("p", {}, "On the target, all rows of ", name, ` are replaced with those of ${rows}.`),
      !isLatest && h("p", {}, "The table is then pinned, and gets no changes until you resume it."),
      h("label", {}, "Target", select),
      cautions,
    ],
    confirm: "Overwrite the table",
    destroys: true,
    action: () =>
      order(table, "restore", { target: select.value, version: isLatest ? null : version }),
  });
}

/**
 * @param {Table} table
 * @param {TableTarget} target
 */
export function resume(table, { name }) {
  ask({
    title: `Resume on ${name}?`,
    body: [
      h("p", {}, h("strong", {}, table.table), " is brought to the latest version, and follows."),
      h("p", {}, "If it has been written to there, it is held instead."),
    ],
    confirm: "Resume",
    action: () => order(table, "resume", { target: name }),
  });
}
