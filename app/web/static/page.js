// Ties the sections to their routes, and to what the reader does.

import { get } from "./api.js";
import { closeDetail, openDetail, refreshDetail, turnDetail } from "./detail.js";
import { byId, h, patch } from "./dom.js";
import { drawFindings } from "./findings.js";
import { drawFloor } from "./floor.js";
import { complain, keepFresh } from "./freshness.js";
import { drawEnded, drawUsage } from "./past.js";
import { drawQueues } from "./queues.js";
import { drawTotals } from "./totals.js";
import { drawEvictions, drawGangs, drawLine, drawPods } from "./work.js";

const TYPING_MS = 200;
const LONGEST_REST_MS = 60_000;
const SECTIONS = {
  nodes: { draw: drawFloor, limit: 48 },
  line: { draw: drawLine, limit: 8 },
  pods: { draw: drawPods, limit: 10 },
  gangs: { draw: drawGangs, limit: 8 },
  findings: { draw: drawFindings, limit: 6 },
  queues: { draw: drawQueues, limit: 12 },
  evictions: { draw: drawEvictions, limit: 6 },
  usage: { draw: drawUsage, limit: 6, isStored: true },
  ended: { draw: drawEnded, limit: 6, isStored: true },
};

const inUrl = new URLSearchParams(location.search);
const filter = { q: inUrl.get("q") ?? "", pool: inUrl.get("pool") ?? "", span: inUrl.get("span") ?? "" };
const search = Object.assign(byId("search"), { value: filter.q });
const replies = {};
const latest = {};
let offsets = {};
let typing;

async function load(name) {
  const asked = (latest[name] = Symbol());
  byId(name).hidden = name === "pods" && !filter.q;
  if (byId(name).hidden) return;
  const { draw, limit } = SECTIONS[name];
  const reply = await get(["page", name], { ...filter, span: filter.span || "24h", limit, offset: offsets[name] ?? 0 });
  if (asked !== latest[name]) return;
  replies[name] = reply;
  patch(byId(name), draw(reply, filter));
  patch(byId("totals"), drawTotals(replies));
}

// A slow store must not hold up the rest, nor make it look stale. The longer it takes, the less often it is asked.
const restsUntil = {};
function loadAside(name, isChanged) {
  const started = Date.now();
  if (started < restsUntil[name] && !isChanged) return;
  restsUntil[name] = Infinity;
  load(name).catch((error) => patch(byId(name), h("p.problem", `The history cannot be shown: ${error.message}`)))
    .finally(() => (restsUntil[name] = Date.now() + Math.min(50 * (Date.now() - started), LONGEST_REST_MS)));
}

const loadAll = (isChanged) =>
  Promise.all(Object.entries(SECTIONS).map(([name, { isStored }]) => (isStored ? loadAside(name, isChanged) : load(name))));

function narrow(change) {
  Object.assign(filter, change);
  offsets = {};
  const url = new URL(location);
  url.search = new URLSearchParams(Object.entries(filter).filter(([, value]) => value));
  history.replaceState(null, "", url);
  document.body.classList.toggle("searching", Boolean(filter.q));
  return loadAll(true);
}

async function turnPage(name, offset) {
  if (!(name in SECTIONS)) return turnDetail(name, offset);
  offsets[name] = offset;
  await load(name);
  if (byId(name).getBoundingClientRect().top < 0) byId(name).scrollIntoView();
}

search.addEventListener("input", () => {
  closeDetail(); // it would hide the results
  search.focus();
  clearTimeout(typing);
  typing = setTimeout(() => narrow({ q: search.value.trim() }).catch(complain), TYPING_MS);
});
addEventListener("click", ({ target }) => {
  const button = target.closest("button:not([aria-disabled=true])");
  const { turn, offset, pool, span, jump } = button?.dataset ?? {};
  if (turn) turnPage(turn, Number(offset)).catch(complain);
  if (pool) narrow({ pool: pool === filter.pool ? "" : pool }).catch(complain);
  if (span) narrow({ span }).catch(complain);
  if (jump) byId(jump).scrollIntoView();
  if (button?.id === "close") closeDetail();
});
addEventListener("keydown", (event) => {
  if (event.target === search) return;
  if (event.key === "Escape") closeDetail();
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", () => openDetail().catch(complain));
// The panel starts below the header and its notice, however many lines those take.
new ResizeObserver(() => document.body.style.setProperty("--top", `${byId("top").offsetHeight}px`)).observe(byId("top"));

document.body.classList.toggle("searching", Boolean(filter.q));
openDetail().catch(complain);
keepFresh(() => Promise.all([loadAll(), refreshDetail()]));
