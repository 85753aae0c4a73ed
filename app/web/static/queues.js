// The tree of queues, with what each uses of what it is entitled to.

import { h } from "./dom.js";
import { badge, faint, heading, list, meter, spread } from "./parts.js";
import { amount, dotted, number, resourceName } from "./words.js";

function use(row) {
  const { resource, allocated: used, waiting } = row;
  const entitled = row.entitlement ?? used; // nothing is borrowed of a resource in which its quota is not counted
  const whole = Math.max(used + waiting, entitled);
  const said = (value) => amount(resource, value);
  const told = (words, value) => value !== null && `${words} ${said(value)}`;
  return h("div.use", { "data-key": resource },
    spread(
      [h("strong", said(used)), ` ${resourceName(resource)} `, row.isShort && badge("short", "warn")],
      faint(dotted(
        told("entitled to", row.entitlement), told("deserves", row.deserved), told("guaranteed", row.guarantee),
        told("limit", row.capability), waiting && `wants ${said(waiting)} more`))),
    meter(
      [[Math.min(used, entitled) / whole], [(used - entitled) / whole, "warn"], [waiting / whole, "wanted"]],
      row.entitlement / whole));
}

// The rows of its quota get bars, and whatever else it uses one line. A pool of null stands for all.
function inPool(queue, name) {
  const rows = queue.quota.filter((row) => row.pool === name);
  const allocated = queue.pools.find((pool) => pool.name === name)?.allocated ?? {};
  const rest = Object.keys(allocated).filter((resource) => !rows.some((row) => row.resource === resource));
  return h("div.in-pool", { "data-key": name ?? "(all)" },
    h("small", dotted(
      name === null ? "all pools" : `pool ${name}`,
      rest.map((resource) => `${amount(resource, allocated[resource])} ${resourceName(resource)}`))),
    h("div.uses", rows.map(use)));
}

function queueRow(queue) {
  const pods = [[queue.runningPods, "running"], [queue.pendingPods, "pending"], [queue.gatedPods, "gated"]];
  const depth = Math.min(queue.path.length - 1, 5);
  return h(`li.queue.${depth ? "child" : ""}`, { "data-key": queue.name, style: `--depth: ${depth}` },
    spread(
      [depth > 0 && faint(`${queue.parent} / `), h("strong", queue.name), " ", queue.state !== "Open" && badge(queue.state, queue.state === "Closed" ? "warn" : "bad")],
      faint(dotted(pods.map(([many, state]) => many && `${number(many)} ${state}`)) || "idle")),
    queue.problems.map((problem) => h("div.problem", problem)),
    [...new Set(queue.quota.map((row) => row.pool))].map((pool) => inPool(queue, pool)));
}

export function drawQueues(listing) {
  const key = (tone, text) => h("span.key", h(`i.${tone}`), text);
  return [
    heading("Queues", [key("", "entitled use"), key("warn", "borrowed"), key("wanted", "wanted")]),
    list("queues", listing, queueRow, "There are no queues."),
  ];
}
