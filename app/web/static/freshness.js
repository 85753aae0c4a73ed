// Keeps the page fresh, and says so when it is not.

import { Refused, get } from "./api.js";
import { byId, patch } from "./dom.js";
import { badge } from "./parts.js";
import { age } from "./words.js";

const REFRESH_MS = 5000;
const LONGEST_REST_MS = 15_000;
const PULSE_MS = 2000;
const TICK_MS = 1000;
const PATIENCE_MS = 4000;

let status = null;
let freshAt = null;
let trouble = "";

function draw() {
  const shown = freshAt ? `What you see is ${age((Date.now() - freshAt) / 1000)} old.` : "What you see may be incomplete.";
  const notice = trouble ? `${trouble} ${shown}` : status?.reason ? `Nothing is bound from here: ${status.reason}.` : "";
  const grave = Boolean(trouble) || status?.ready === false;
  patch(byId("notice"), notice);
  Object.assign(byId("notice"), { hidden: !notice, className: grave ? "bad" : "" });
  document.body.classList.toggle("stale", Boolean(trouble));
  const state = trouble ? "stale" : !status ? "loading" : !status.ready ? "not ready" : status.acting ? "live" : "not acting";
  patch(byId("status"), badge(state, grave ? "bad" : status?.acting ? "good" : ""));
}

export function complain(error) {
  trouble = error instanceof Refused ? `Berth answers with an error: ${error.message}.` : "Berth does not answer.";
  draw();
}

// The status is quick on any cluster, so a wait for it means that Berth is away.
async function checkPulse() {
  const impatient = setTimeout(complain, PATIENCE_MS);
  status = await get(["status"]).finally(() => clearTimeout(impatient));
  return PULSE_MS;
}

async function renew(refresh) {
  const started = Date.now();
  await refresh();
  const wasAway = trouble;
  [freshAt, trouble] = [Date.now(), ""];
  // A large cluster is asked less often.
  return wasAway ? REFRESH_MS : Math.min(Math.max(REFRESH_MS, 5 * (freshAt - started)), LONGEST_REST_MS);
}

// The step returns how long to rest. The rest ends early when Berth goes away, or the tab is shown again.
async function repeat(step) {
  for (;;) {
    const rest = document.hidden && freshAt ? REFRESH_MS : await step().catch(complain);
    draw();
    const [until, wasHidden, known] = [Date.now() + (rest ?? PULSE_MS), document.hidden, trouble];
    do await new Promise((resolve) => setTimeout(resolve, TICK_MS));
    while (Date.now() < until && trouble === known && wasHidden === document.hidden);
  }
}

export function keepFresh(refresh) {
  setInterval(draw, TICK_MS);
  repeat(checkPulse);
  repeat(() => renew(refresh));
}
