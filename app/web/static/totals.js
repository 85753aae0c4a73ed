// The figures at the top. They are of the whole cluster, whatever the search.

import { h } from "./dom.js";
import { inWords, useOf } from "./floor.js";
import { age, count, dotted, number } from "./words.js";

const figure = (section, label, value, remark, tone) =>
  h(`button.figure.${tone || ""}`, { "data-key": label, "data-jump": section }, h("span", label), h("strong", value), h("small", remark));

export function drawTotals({ nodes, line, findings }) {
  const [cluster, levels] = [nodes?.cluster, findings?.levels];
  return [
    cluster && figure("nodes", "GPUs given out", useOf(cluster), inWords(cluster)),
    cluster && figure("nodes", "Nodes", number(cluster.nodes),
      cluster.closedNodes ? `${number(cluster.closedNodes)} cordoned or NotReady` : "none cordoned or NotReady"),
    line && figure("line", "Waiting pods", number(line.pods),
      dotted(count(line.total, "job"), line.gated && `${count(line.gated, "pod")} gated`, line.since && `oldest ${age(line.now - line.since)}`)),
    levels && figure("findings", "Findings", number(findings.total),
      dotted(["error", "warning", "note"].map((level) => levels[level] && count(levels[level], level))) || "nothing wrong",
      levels.error ? "bad" : levels.warning && "warn"),
  ];
}
