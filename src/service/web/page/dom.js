// Builds elements, and brings the page in line with new ones. A string only ever becomes text.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {string | number | boolean | null | undefined | ((event: Event) => void)} Attribute */

const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange", "onsubmit"]);

/**
 * @param {Child[]} children
 * @returns {Node[]}
 */
function toNodes(children) {
  return children
    .flat()
    .filter((child) => child !== null && child !== undefined && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, Attribute>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, String(value));
    }
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, Attribute>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, Attribute>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * An old node stands for a new one only if they agree on this, so that a row's button, and the
 * focus on it, never passes to another job.
 * @param {Node} node
 */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    for (const name of HANDLERS) Object.assign(old, { [name]: fresh[name] });
  }
  const chosen = fresh instanceof HTMLSelectElement ? fresh.value : "";
  patch(old, [...fresh.childNodes]);
  if (old instanceof HTMLSelectElement && old.value !== chosen) old.value = chosen;
  if (old instanceof HTMLInputElement && fresh instanceof HTMLInputElement) {
    old.checked = fresh.checked;
    if (old !== document.activeElement) old.value = fresh.value;
  }
}

/**
 * Gives `parent` these children, and keeps the nodes that it can, so that a refresh disturbs
 * neither the focus nor a selection nor what is being typed.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const key = identity(node);
    if (!spare.get(key)?.push(node)) spare.set(key, [node]);
  }
  const wanted = toNodes(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old) update(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (next && node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}
