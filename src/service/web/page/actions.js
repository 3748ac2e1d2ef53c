// Asking before an action, and telling how it went.

import { Failure } from "./api.js";
import { byId, h } from "./dom.js";
import { capitalised } from "./format.js";

/** @import { Child } from "./dom.js" */

const TOAST_MS = 10_000;
let toastTimer = 0;

/** Has the current view drawn again. */
export function requestRefresh() {
  window.dispatchEvent(new Event("refresh"));
}

/** @param {unknown} error */
export function explain(error) {
  const message = capitalised(error instanceof Error ? error.message : String(error));
  return error instanceof Failure && error.hint ? `${message}: ${error.hint}` : message;
}

/**
 * @param {Child} message
 * @param {string} [tone]
 */
function toast(message, tone) {
  byId("toast").replaceChildren(h("p", { class: tone }, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MS);
}

/** @param {() => Promise<Child>} action Says what it has done. */
export async function act(action) {
  try {
    toast(await action());
  } catch (error) {
    toast(explain(error), "bad");
  }
  requestRefresh();
}

/**
 * Opens a form, and runs `action` only if the person confirms it. A refusal leaves it open.
 * @param {object} form
 * @param {string} form.title
 * @param {Child[]} form.body
 * @param {string} form.confirm
 * @param {boolean} [form.destroys]
 * @param {(values: FormData) => Promise<Child>} form.action Says what it has done.
 */
export function ask({ title, body, confirm, destroys, action }) {
  if (document.querySelector("dialog[open]")) return;
  const problem = h("p", { class: "problem", role: "alert" });
  const submit = h("button", { type: "submit", class: destroys ? "danger" : "primary" }, confirm);
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Go back");
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      toast(await action(new FormData(form)));
      dialog.close();
    } catch (error) {
      problem.textContent = explain(error);
      submit.disabled = false;
    }
    requestRefresh();
  };
  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: "dialog-title" }, title),
    ...body,
    problem,
    h("div", { class: "buttons" }, back, submit),
  );
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
