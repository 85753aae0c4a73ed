// The panel that shows what the URL's fragment names: #node/NAME, #pod/NS/NAME or #gang/NS/NAME.

import { Refused } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { drawGang, drawPod } from "./explanation.js";
import { drawNode } from "./node.js";

const KINDS = new Map([["node", drawNode], ["pod", drawPod], ["gang", drawGang]]);
const panel = byId("detail");
let offsets = {};
let latest = 0;
let opener = null;

function chosen() {
  try {
    const [kind, ...names] = location.hash.slice(1).split("/").map(decodeURIComponent);
    return KINDS.has(kind) && names.length === (kind === "node" ? 1 : 2) && names.every(Boolean) ? { kind, names } : null;
  } catch {
    return null; // the fragment is not percent-encoded text
  }
}

const show = ({ kind, names }, content) => patch(byId("answer"), h("small.kind", kind), h("h2", names.join("/")), content);

export async function refreshDetail() {
  const [subject, asked] = [chosen(), ++latest];
  if (!subject) return;
  const content = await KINDS.get(subject.kind)(subject.names, offsets).catch((error) => {
    if (error instanceof Refused) return h("p.verdict", error.message);
    throw error;
  });
  if (asked === latest) show(subject, content);
}

export function turnDetail(name, offset) {
  offsets[name] = offset;
  return refreshDetail();
}

export function openDetail() {
  const subject = chosen();
  offsets = {};
  if (panel.hidden) opener = document.activeElement;
  panel.hidden = !subject;
  if (subject) {
    show(subject, h("p.empty", "Asking Berth…"));
    panel.focus();
  } else opener?.focus({ preventScroll: true });
  return refreshDetail();
}

export function closeDetail() {
  if (panel.hidden) return;
  history.pushState(null, "", location.pathname + location.search); // an empty fragment would scroll to the top
  openDetail();
}
