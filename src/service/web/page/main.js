// Signs in, draws the view that the URL names, and keeps it fresh.

import { explain } from "./actions.js";
import { currentCaller, Failure, hasToken, identify, setToken } from "./api.js";
import { showChain } from "./chain.js";
import { byId, h, patch } from "./dom.js";
import { showEvent, showEvents } from "./events.js";
import { capitalised, moment } from "./format.js";
import { showHealth } from "./health.js";
import { showJob, showJobs } from "./jobs.js";
import { showOverview } from "./overview.js";
import { empty, heading, quiet } from "./parts.js";
import { showQueues } from "./queues.js";
import { currentRoute, href } from "./route.js";
import { showStreams } from "./streams.js";
import { showTables } from "./tables.js";

/** @import { Child } from "./dom.js" */
/** @import { Route } from "./route.js" */

const REFRESH_MS = 2000;

/** @type {[path: string, view: (route: Route) => Promise<Child[]>][]} */
const PATHS = [
  ["overview", showOverview],
  ["jobs", showJobs],
  ["jobs/*", showJob],
  ["queues", showQueues],
  ["events", showEvents],
  ["events/*", showEvent],
  ["tables", showTables],
  ["tables/*/*", showChain],
  ["streams", showStreams],
  ["health", showHealth],
];
const VIEWS = new Map(PATHS);

const main = byId("main");
let timer = 0;
let isLoading = false;
let isOutdated = false; // Something has changed since the loading began.
/** What `main` shows. @type {{ hash: string, route: Route, time: string } | null} */
let shown = null;

/** @param {string} current */
function drawHeader(current) {
  const caller = currentCaller();
  const links = [...VIEWS.keys()]
    .filter((path) => !path.includes("/"))
    .map((name) =>
      h("a", { href: href([name]), "aria-current": name === current && "page" }, capitalised(name)),
    );
  const account = caller && [
    quiet(caller.name, caller.role === "read-only" && " (read-only)"),
    h("button", { onclick: () => signIn(null) }, "Sign out"),
  ];
  patch(
    byId("header"),
    caller && h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the content"),
    h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "Caravan"),
    caller && h("nav", { "aria-label": "Views" }, links),
    caller && hasToken() && h("div", { class: "tools" }, account),
  );
}

/** @param {string | null} token */
function signIn(token) {
  setToken(token);
  refresh();
}

function drawSignIn() {
  const wasWrong = hasToken();
  setToken(null);
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(input.value.trim());
  };
  main.replaceChildren(
    h(
      "form",
      { class: "card padded sign-in", onsubmit },
      h("h1", {}, "Sign in"),
      h("p", { class: "quiet" }, "Give one of the service's tokens. Only this tab will keep it."),
      h("label", {}, "Token", input),
      h("p", { class: "problem", role: "alert" }, wasWrong && "That token is not known."),
      h("button", { type: "submit", class: "primary" }, "Sign in"),
    ),
  );
  shown = null;
  input.focus();
}

/**
 * @param {Route} route
 * @param {Child[]} content
 */
function draw(route, content) {
  const isOtherView = shown?.route.path.join("/") !== route.path.join("/");
  const isOtherPage = shown?.route.query.after !== route.query.after && route.query.after;
  if (isOtherView) main.replaceChildren();
  patch(main, ...content);
  if (isOtherView || isOtherPage) {
    window.scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  shown = { hash: location.hash, route, time: new Date().toISOString() };
}

/** Old figures must never pass for fresh ones. @param {unknown} error */
function drawTrouble(error) {
  const age = shown ? ` This is how things stood at ${moment(shown.time)}.` : "";
  patch(byId("trouble"), error ? h("p", {}, `${explain(error)}.${age}`) : null);
  main.classList.toggle("stale", Boolean(error));
}

/** @param {Route} route */
async function load(route) {
  const [name = "overview", ...rest] = route.path;
  const view = VIEWS.get(name + "/*".repeat(rest.length));
  if (view) return view(route);
  await identify();
  throw new Failure(404, "there is no such page");
}

/** One load at a time: quick typing then costs the service one search, and not one a letter. */
async function refresh() {
  clearTimeout(timer);
  isOutdated = isLoading;
  if (isLoading) return;
  isLoading = true;
  const route = currentRoute();
  const { content, error } = await load(route).then(
    (loaded) => ({ content: loaded, error: null }),
    (failure) => ({ content: null, error: failure }),
  );
  isLoading = false;
  if (isOutdated) return refresh();

  const status = error instanceof Failure ? error.status : 0;
  const isRefused = status >= 400 && status < 500;
  const isElsewhere = shown !== null && shown.hash !== location.hash;
  if (status === 401) drawSignIn();
  else if (content) draw(route, content);
  else if (isRefused) draw(route, [heading("Nothing to show"), empty(explain(error))]);
  else if (isElsewhere) {
    main.replaceChildren();
    shown = null;
  }
  drawTrouble(isRefused ? null : error);
  drawHeader(route.path[0] ?? "overview");
  const title = error && !isRefused ? "No answer" : main.querySelector("h1")?.textContent;
  document.title = `${title} · Caravan`;
  if (status !== 401) timer = setTimeout(refresh, document.hidden ? 15 * REFRESH_MS : REFRESH_MS);
}

window.addEventListener("hashchange", refresh);
window.addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", () => !document.hidden && shown && refresh());
document.addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  if (!(search instanceof HTMLInputElement)) return;
  event.preventDefault();
  search.focus();
  search.select();
});
refresh();
