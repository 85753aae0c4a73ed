// Text from the cluster only ever becomes text nodes: nothing here parses HTML.

const REFRESH_MS = 5000;
const DENSE_FROM = 150; // nodes; beyond this a node is its bars alone
const MOST_ROWS = 200;

const byId = (id) => document.getElementById(id);
const percent = (part) => `${Math.round(100 * part)}%`;
let overview = null;
let drawnMap = "";

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const bad = (text) => element("span", { className: "bad" }, text);
const hashOf = (...parts) => "#" + parts.map(encodeURIComponent).join("/");
const link = (text, ...parts) => element("a", { href: hashOf(...parts) }, text);
const podLink = (key) => link(key, "pod", ...key.split("/"));
const lines = (items) => element("div", {}, ...items.map((item) => element("div", {}, item)));

function table(headings, rows) {
  if (!rows.length) return element("span", { className: "faint" }, "None");
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const shown = element("table", {}, row("th", headings), ...rows.slice(0, MOST_ROWS).map((cells) => row("td", cells)));
  if (rows.length <= MOST_ROWS) return shown;
  return element("div", {}, shown, element("small", {}, `and ${rows.length - MOST_ROWS} more; filter by name to see them`));
}

async function get(path) {
  const response = await fetch(`api/${path}`);
  const body = await response.json();
  if (!response.ok) throw new Error(body.Error);
  return body;
}

// One element for all of a node's cards, so that 5,000 nodes stay quick.
function bars(tag, cards, pitch) {
  const fill = (part) => part < 0 ? "var(--bad), var(--bad)" : `to top, var(--used) ${percent(part)}, var(--line) 0`;
  const made = element(tag, { className: "cards" });
  const parts = cards.length ? cards : [0];
  made.style.width = `${parts.length * pitch}px`;
  made.style.backgroundImage = parts.map((part) => `linear-gradient(${fill(part)})`).join();
  made.style.backgroundSize = `${pitch - Math.ceil(pitch / 5)}px ${cards.length ? "100%" : "2px"}`;
  made.style.backgroundPositionX = parts.map((_, at) => `${at * pitch}px`).join();
  return made;
}

function tile(node, dense) {
  const kind = element("small", {}, ` ${node.dialect ?? "no GPUs"}`);
  const made = dense ? bars("a", node.cards, 3) : element("a", { className: "node" }, node.name, kind, bars("span", node.cards, 14));
  Object.assign(made, { href: hashOf("node", node.name), title: [node.name, ...node.problems].join("\n") });
  made.classList.toggle("bad", node.problems.length > 0);
  return made;
}

function drawMap(nodes) {
  const state = JSON.stringify(nodes);
  if (state === drawnMap) return;
  drawnMap = state;
  const dense = nodes.length > DENSE_FROM;
  byId("map").classList.toggle("dense", dense);
  byId("map").replaceChildren(...nodes.map((node) => tile(node, dense)));
}

function devicesOf(queue) {
  const names = Object.keys({ ...queue.allocated, ...queue.share });
  const devices = names.filter((name) => name.includes("/"));
  return lines((devices.length ? devices : names).map((name) => `${queue.allocated[name] ?? 0} of ${queue.share[name] ?? 0} ${name}`));
}

function draw() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const keyOf = (item) => (item.namespace ? `${item.namespace}/` : "") + item.name;
  const matching = (items) => items.filter((item) => keyOf(item).toLowerCase().includes(wanted));
  const cards = overview.nodes.flatMap((node) => node.cards).filter((part) => part >= 0);
  const used = cards.reduce((sum, part) => sum + part, 0) / (cards.length || 1);
  byId("totals").textContent =
    `${overview.nodes.length} nodes · ${cards.length} cards, ${percent(used)} in use · ${overview.pendingPods} pending`;
  byId("pending-count").textContent = overview.pendingPods > overview.pending.length ? `the oldest ${overview.pending.length}` : "";

  const nodes = matching(overview.nodes);
  drawMap(nodes);
  const tables = {
    problems: table(["Node", "Problem"], nodes.flatMap((node) => node.problems.map((text) => [link(node.name, "node", node.name), bad(text)]))),
    pending: table(["Pod", "Queue", "Why"], matching(overview.pending).map((pod) => [podLink(keyOf(pod)), pod.queue, pod.reason])),
    queues: table(
      ["Queue", "Parent", "State", "Weight", "Running", "Pending", "Allocated, of its share"],
      matching(overview.queues).map((q) => [q.name, q.parent ?? "", lines([q.state, ...q.problems.map(bad)]), q.weight, q.runningPods, q.pendingPods, devicesOf(q)]),
    ),
    gangs: table(
      ["Gang", "Queue", "Phase", "Bound", "State"],
      matching(overview.groups).map((g) => [keyOf(g), g.queue, g.phase, `${g.bound} of ${g.minMember ?? "?"}`, g.message]),
    ),
  };
  for (const [id, content] of Object.entries(tables)) byId(id).replaceChildren(content);
}

function amount(resource, value) {
  if (resource === "cpu") return value / 1000;
  return /^(memory|ephemeral-storage|hugepages-.*)$/.test(resource) ? `${+(value / 2 ** 30).toFixed(1)}Gi` : value;
}

function nodeDetail(node) {
  const heading = (text) => element("h3", {}, text);
  const memory = (card) => card.memory.total ? `${card.memory.used} of ${card.memory.total}` : "";
  const resources = Object.entries(node.resources).map(([name, { used, allocatable, idle }]) =>
    [name, `${amount(name, used)} of ${amount(name, allocatable)}`, idle < 0 && allocatable ? bad(amount(name, idle)) : amount(name, idle)]);
  return [
    element("h2", {}, node.name),
    lines(node.problems.map(bad)),
    heading("Cards"),
    table(["Card", "Memory", "Pods"], node.cards.map((card) => [card.healthy ? card.id : bad(card.id), memory(card), lines(card.pods.map(podLink))])),
    heading("GPU pods"),
    node.gpuPods.length ? lines(node.gpuPods.map(podLink)) : table([], []),
    heading("Resources"),
    table(["", "Used", "Idle"], resources),
    heading("Holds"),
    table(["Pod", "Kind"], node.holds.map((hold) => [podLink(hold.pod), hold.kind])),
  ];
}

function podDetail(explanation) {
  const closest = explanation.nodes.slice(0, 20).map((node) => [link(node.name, "node", node.name), node.message]);
  const parts = [element("h2", {}, explanation.pod), element("p", {}, explanation.summary)];
  return closest.length ? [...parts, table(["Node", "Verdict"], closest)] : parts;
}

async function drawDetail() {
  const asked = location.hash;
  let content = [element("span", { className: "faint" }, "Choose a node to see who is on each card, or a pod to see why it waits.")];
  try {
    const [kind, ...names] = asked.slice(1).split("/").map(decodeURIComponent);
    const path = names.map(encodeURIComponent).join("/");
    if (kind === "node" && path) content = nodeDetail(await get(`nodes/${path}`));
    if (kind === "pod" && path) content = podDetail(await get(`explain/${path}`));
  } catch (error) {
    content = [bad(error.message)];
  }
  if (asked === location.hash) byId("detail").replaceChildren(...content);
}

async function refresh() {
  let notice;
  try {
    overview = await get("overview");
    draw();
    notice = overview.notice;
  } catch (error) {
    notice = `Berth does not answer, so what is shown may be old: ${error.message}`;
  }
  Object.assign(byId("notice"), { textContent: notice, hidden: !notice });
  await drawDetail();
}

byId("filter").addEventListener("input", () => overview && draw());
addEventListener("hashchange", drawDetail);
for (;;) {
  const started = performance.now();
  if (!overview || !document.hidden) await refresh();
  // A large cluster is asked less often.
  await new Promise((resolve) => setTimeout(resolve, Math.max(REFRESH_MS, 10 * (performance.now() - started))));
}
