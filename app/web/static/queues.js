// The tree of queues, with what each uses of what it is entitled to.

import { h } from "./dom.js";
import { badge, faint, heading, list, meter, spread } from "./parts.js";
import { amount, dotted, number, resourceName } from "./words.js";

const isDevice = (resource) => resource.includes("/");

function use(queue, pool, resource) {
  const [used, entitled, waiting] = [pool.allocated, pool.entitlement, pool.waiting].map((amounts) => amounts[resource] ?? 0);
  const whole = Math.max(used + waiting, entitled);
  const said = (value) => amount(resource, value);
  const limit = pool.capability[resource] ?? queue.capability[resource];
  return h("div.use", { "data-key": resource },
    spread(
      [h("strong", said(used)), ` ${resourceName(resource)}`],
      faint(dotted(`entitled to ${said(entitled)}`, limit !== undefined && `limit ${said(limit)}`, waiting && `wants ${said(waiting)} more`))),
    meter([[Math.min(used, entitled) / whole], [(used - entitled) / whole, "warn"], [waiting / whole, "wanted"]], entitled / whole));
}

// Where a queue has GPUs, they get the bars, and the rest one line.
function inPool(queue, pool) {
  const resources = Object.keys({ ...pool.allocated, ...pool.waiting });
  if (!resources.length) return null;
  const barred = resources.some(isDevice) ? resources.filter(isDevice) : resources;
  const rest = resources.filter((name) => !barred.includes(name) && pool.allocated[name]);
  return h("div.in-pool", { "data-key": pool.name },
    h("small", dotted(`pool ${pool.name}`, rest.map((name) => `${amount(name, pool.allocated[name])} ${resourceName(name)}`))),
    h("div.uses", barred.map((resource) => use(queue, pool, resource))));
}

function queueRow(queue) {
  const pods = [[queue.runningPods, "running"], [queue.pendingPods, "pending"], [queue.gatedPods, "gated"]];
  const depth = Math.min(queue.path.length - 1, 5);
  return h(`li.queue.${depth ? "child" : ""}`, { "data-key": queue.name, style: `--depth: ${depth}` },
    spread(
      [depth > 0 && faint(`${queue.parent} / `), h("strong", queue.name), " ", queue.state !== "Open" && badge(queue.state, queue.state === "Closed" ? "warn" : "bad")],
      faint(dotted(pods.map(([many, state]) => many && `${number(many)} ${state}`)) || "idle")),
    queue.problems.map((problem) => h("div.problem", problem)),
    queue.pools.map((pool) => inPool(queue, pool)));
}

export function drawQueues(listing) {
  const key = (tone, text) => h("span.key", h(`i.${tone}`), text);
  return [
    heading("Queues", [key("", "entitled use"), key("warn", "borrowed"), key("wanted", "wanted")]),
    list("queues", listing, queueRow, "There are no queues."),
  ];
}
