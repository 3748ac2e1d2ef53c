// The pieces that several views are made of.

import { mayOperate } from "./api.js";
import { h } from "./dom.js";
import { capitalised, moment, relative } from "./format.js";
import { currentRoute, href, hrefWith, refine } from "./route.js";

/** @import { Child } from "./dom.js" */
/** @import { Query } from "./route.js" */

/** Colour is kept for what needs a look. @type {Record<string, string>} */
const TONES = {
  done: "good",
  following: "good",
  "up to date": "good",
  running: "busy",
  behind: "busy",
  "catching up": "busy",
  late: "warn",
  paused: "warn",
  pinned: "warn",
  retrying: "warn",
  warning: "warn",
  critical: "bad",
  failed: "bad",
  failing: "bad",
  held: "bad",
  restarting: "bad",
  unreachable: "bad",
};

/** @param {string} state */
export function toneOf(state) {
  return TONES[state] ?? "plain";
}

/**
 * Each tone has a shape too.
 * @param {string} state
 * @param {Child} [text]
 */
export function status(state, text = capitalised(state)) {
  return h("span", { class: `status ${toneOf(state)}` }, text);
}

/**
 * @param {Child} text
 * @param {(string | number)[]} path
 * @param {Query} [query]
 */
export function link(text, path, query) {
  return h("a", { href: href(path, query) }, text);
}

/** @param {Child[]} text */
export function quiet(...text) {
  return h("span", { class: "quiet" }, ...text);
}

/**
 * The query for jobs in that state, without the failures that a later job has taken over.
 * @param {string} [state]
 */
export function jobsIn(state) {
  return { state, open: state === "failed" ? "true" : null };
}

/** A second line in a cell. @param {Child[]} text */
export function note(...text) {
  return h("div", { class: "note" }, ...text);
}

/** @param {string | null} error */
export function errorNote(error) {
  return error && h("div", { class: "note error", title: error }, error);
}

/** @param {string | null} time */
export function ago(time) {
  return time && h("time", { datetime: time, title: moment(time) }, relative(time));
}

/**
 * A read-only token sees none.
 * @param {string} text
 * @param {string} subject Completes `text` for a screen reader.
 * @param {() => void} onclick
 */
export function actionButton(text, subject, onclick) {
  const label = `${text} ${subject}`;
  return mayOperate() && h("button", { "data-key": text, "aria-label": label, onclick }, text);
}

/**
 * @param {Child} title
 * @param {Child[]} beside
 */
export function heading(title, ...beside) {
  return h(
    "div",
    { class: "heading" },
    h("h1", {}, title),
    h("div", { class: "tools" }, ...beside),
  );
}

/**
 * @param {string} title
 * @param {Child} beside
 * @param {Child[]} content
 */
export function section(title, beside, ...content) {
  const top = h("div", { class: "heading" }, h("h2", {}, title), beside);
  return h("section", { "data-key": title }, top, ...content);
}

/** @param {Child[]} text */
export function empty(...text) {
  return h("p", { class: "card empty" }, ...text);
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {"wide" | "number" | "buttons"} [kind]
 */

/**
 * On a narrow screen each row becomes a list.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key
 * @param {Column<Row>[]} columns
 */
export function table(rows, key, columns) {
  const shown = columns.filter(({ kind }) => kind !== "buttons" || mayOperate());
  const titles = shown.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const lines = rows.map((row) => {
    const cells = shown.map(({ title, cell, kind }) =>
      h("td", { class: kind, "data-title": title }, h("div", {}, cell(row))),
    );
    return h("tr", { "data-key": key(row) }, cells);
  });
  const grid = h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines));
  return h("div", { class: "card rows" }, grid);
}

/** Leaves out those with no value. @param {Record<string, Child>} values */
export function facts(values) {
  const pairs = Object.entries(values)
    .filter(([, value]) => value || value === 0)
    .map(([name, value]) => h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "facts" }, pairs);
}

/**
 * @param {string | number | null} next
 * @param {string} first What the first page is called,
 * @param {string} further and the next one.
 */
export function pager(next, first = "Newest", further = "Older") {
  const { after } = currentRoute().query;
  return (
    (after || next) &&
    h(
      "nav",
      { class: "pager", "aria-label": "Pages" },
      after && h("a", { "data-key": "first", href: hrefWith({}) }, first),
      next && h("a", { "data-key": "next", href: hrefWith({ after: next }) }, further),
    )
  );
}

/**
 * Links that each set one value of the query.
 * @param {string} name
 * @param {[value: string, text: string][]} choices
 */
export function tabs(name, choices) {
  const current = currentRoute().query[name] ?? "";
  const links = choices.map(([value, text]) =>
    h(
      "a",
      { href: hrefWith({ [name]: value }), "aria-current": value === current && "true" },
      text,
    ),
  );
  return h("nav", { class: "tabs", "aria-label": capitalised(name) }, links);
}

/** @param {string[]} states */
export function stateTabs(states) {
  return tabs("state", [["", "All"], ...states.map(titled)]);
}

/**
 * @param {string} word
 * @returns {[string, string]}
 */
function titled(word) {
  return [word, capitalised(word)];
}

/**
 * @param {string} name
 * @param {string[]} values
 */
export function chooser(name, values) {
  const current = currentRoute().query[name];
  /** @param {Event} event */
  const onchange = ({ target }) =>
    refine({ [name]: /** @type {HTMLSelectElement} */ (target).value });
  const options = [...new Set([...values, ...(current ? [current] : [])])].map((value) =>
    h("option", { value, selected: value === current }, value),
  );
  const any = h("option", { value: "" }, `Any ${name}`);
  return h("select", { "aria-label": capitalised(name), onchange }, any, options);
}

/**
 * @param {string} name
 * @param {string} label
 */
export function toggle(name, label) {
  const checked = currentRoute().query[name] === "true";
  /** @param {Event} event */
  const onchange = ({ target }) =>
    refine({ [name]: /** @type {HTMLInputElement} */ (target).checked ? "true" : null });
  return h(
    "label",
    { class: "toggle" },
    h("input", { type: "checkbox", checked, onchange }),
    label,
  );
}

/**
 * @param {string} name
 * @param {string} label
 * @param {"oninput" | "onchange"} when At each letter, or on Enter.
 */
export function searchBox(name, label, when) {
  /** @param {Event} event */
  const search = ({ target }) =>
    refine({ [name]: /** @type {HTMLInputElement} */ (target).value.trim() });
  return h("input", {
    type: "search",
    value: currentRoute().query[name],
    placeholder: `${label}  ( / )`,
    "aria-label": label,
    spellcheck: "false",
    [when]: search,
  });
}
