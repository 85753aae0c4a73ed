// Builds and updates elements. Text from the cluster only ever becomes text nodes: nothing parses HTML.

import { secondsOf, utc } from "./words.js";

export const byId = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// h("a.node", {href}, ...children). The attributes are optional, and children that are false are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) set(made, name, value);
  made.append(...present(children).flatMap(withTimes));
  return made;
}

// Berth's sentences give times as RFC 3339. The page spells all times alike, and keeps each on one line.
function withTimes(child) {
  if (typeof child !== "string") return child;
  return present(child.split(/(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)/).map((piece, at) =>
    (at % 2 && secondsOf(piece) ? h("time", { datetime: piece, title: piece }, utc(secondsOf(piece))) : piece)));
}

function set(element, name, value) {
  if (name === "style") element.style.cssText = value; // the Content-Security-Policy forbids the attribute
  else element.setAttribute(name, value);
}

// Changes only what differs, so that focus, selection and scrolling outlast a refresh.
// An element with a data-key keeps its identity when its neighbours come and go.
export function patch(parent, ...children) {
  const wanted = keyed(h("div", ...children).childNodes);
  const existing = keyed(parent.childNodes);
  for (const [key, node] of existing) if (!wanted.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const node = existing.get(key) ?? fresh;
    if (node !== fresh) update(node, fresh);
    if (node !== fresh && isInUse(node)) {
      // Moving it would lose the focus, so those before it go instead, and are put back in their turn.
      while (next && next !== node) {
        const passed = next;
        next = next.nextSibling;
        passed.remove();
      }
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
}

function keyed(nodes) {
  const seen = new Map();
  return new Map([...nodes].map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${kind} ${seen.get(kind)}`, node];
  }));
}

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name); // "open" is the reader's
  }
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) set(node, name, value);
  patch(node, ...fresh.childNodes);
}
