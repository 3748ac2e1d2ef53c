// Calls the service. The token stays in this tab, and is no cookie, so no other site can send it.

import { address } from "./route.js";

/** @import { Query } from "./route.js" */
/** @import { Token } from "./types.js" */

const TOKEN_KEY = "caravan-token";
const PATIENCE_MS = 20_000;

export class Failure extends Error {
  /**
   * @param {number} status 0 if the service did not answer.
   * @param {string} message
   * @param {string} hint
   */
  constructor(status, message, hint = "") {
    super(message);
    this.status = status;
    this.hint = hint;
  }
}

/** @type {Token | null} */
let caller = null;
/** @type {Promise<Token> | null} */
let identifying = null;

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function call(method, path, body) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  if (token && /[^ -~]/.test(token)) throw new Failure(401, "the token is wrong");
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (!response || !answer) throw new Failure(0, "the service does not answer");
  if (!response.ok) throw new Failure(response.status, answer.error, answer.hint);
  return answer;
}

/**
 * @param {(string | number)[]} path
 * @param {Query} [query]
 */
export async function get(path, query) {
  // A view needs to know what the caller may do, but need not wait for that to ask for its data.
  const [answer] = await Promise.all([call("GET", address(path, query)), identify()]);
  return answer;
}

/**
 * @param {"POST" | "PATCH"} method
 * @param {(string | number)[]} path
 * @param {object} [body]
 */
export function send(method, path, body) {
  return call(method, address(path), body);
}

/** Asks the service who we are, unless that is known. */
export async function identify() {
  if (caller) return;
  identifying ??= call("GET", "token").finally(() => {
    identifying = null;
  });
  caller = await identifying;
}

export function currentCaller() {
  return caller;
}

export function mayOperate() {
  return caller?.role === "operator";
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** @param {string | null} token */
export function setToken(token) {
  caller = null;
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
}
