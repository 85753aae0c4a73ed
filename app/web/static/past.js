// What the history knows: each queue's use over time, and the pods that ended last.

import { h } from "./dom.js";
import { badge, faint, heading, list, podLink, row, spread } from "./parts.js";
import { age, count, dotted, number } from "./words.js";

const SPANS = { "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
const TONES = { succeeded: "good", failed: "bad", evicted: "warn", preempted: "warn" };

const seconds = (time) => Date.parse(time) / 1000;
const hours = (value) => `${value > 0 && value < 0.01 ? "under 0.01" : number(value)} GPU-hours`;
const spelled = (time, step) => new Date(time * 1000).toISOString().slice(0, step < 86400 ? 16 : 10).replace("T", " ");

// A Berth that only shows a snapshot has no history to miss.
const unavailable = (title, reply) => reply.hasStore && [heading(title), h("p.problem", reply.unavailable)];

// Whether Berth knows nothing of some of that bar's time.
function isInDoubt(reply, start) {
  const gaps = [[-Infinity, seconds(reply.since)], ...reply.gaps.map((gap) => [seconds(gap.start), seconds(gap.end)])];
  return gaps.some(([from, to]) => from < start + reply.step && to > start);
}

function usageRow(queue, reply, highest) {
  const bar = (value, at) => {
    const [start, doubt] = [reply.starts[at], isInDoubt(reply, reply.starts[at])];
    const title = `${spelled(start, reply.step)} UTC: ${hours(value)}${doubt ? ", and Berth did not watch all of it" : ""}`;
    return h(`span.${doubt ? "doubt" : ""}`, { title }, value > 0 && h("i", { style: `height: ${(100 * value / highest).toFixed(1)}%` }));
  };
  return row(queue.queue,
    spread(h("strong", queue.queue), faint(hours(queue.hours))),
    h("div.chart", { role: "img", "aria-label": `Use of ${queue.queue} over time` }, queue.bars.map(bar)));
}

export function drawUsage(reply, filter) {
  if (reply.unavailable) return unavailable("Usage", reply);
  const highest = Math.max(...reply.items.flatMap((queue) => queue.bars));
  const choice = ([span, words]) => h("button", { "data-span": span, "aria-pressed": span === (filter.span || "24h") }, words);
  return [
    heading("Usage", h("span.spans", Object.entries(SPANS).map(choice))),
    list("usage", reply, (queue) => usageRow(queue, reply, highest), "No device was used in this time."),
    reply.matched > 0 && spread(faint(`${spelled(reply.starts[0], reply.step)} UTC`), faint("now")),
    h("p.empty", dotted(
      `Known since ${spelled(seconds(reply.since), 0)} UTC`,
      reply.gaps.length && count(reply.gaps.length, "gap"),
      "hatched where Berth did not watch",
      reply.store === "memory" && "kept only until it restarts")),
    reply.problem && h("p.problem", `The store is behind: ${reply.problem}.`),
  ];
}

const endedRow = (pod, now) => row(pod.uid,
  spread([podLink(`${pod.namespace}/${pod.name}`), " ", badge(pod.outcome, TONES[pod.outcome])],
    faint(dotted(pod.queue, `ran ${age(pod.end - pod.start)}`, `${age(now - pod.end)} ago`))),
  !["succeeded", "deleted"].includes(pod.outcome) && h("div.why", pod.why));

export function drawEnded(reply) {
  if (reply.unavailable) return unavailable("Ended pods", reply);
  return [
    heading("Ended pods", "the latest; berth history has all"),
    list("ended", reply, (pod) => endedRow(pod, reply.now), "No pod has ended."),
  ];
}
