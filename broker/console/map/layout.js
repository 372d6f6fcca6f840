// Where a flow's nodes, edges and labels go, from left to right.

import { Graph, layout } from "../vendor/dagre/dagre.js";

const MOST_CENTRED = 14;
const NODE = { width: 196, height: 56 };
const LABELS = {
  problem: { width: 184, height: 76 },
  note: { width: 148, height: 24 },
  rate: { width: 76, height: 24 },
};

const labelKind = (edge) => (edge.problem && "problem") || (edge.note && "note") || "rate";

/** Changes only when the layout would. */
export const shapeOf = (nodes, edges) =>
  JSON.stringify([
    nodes.map((node) => node.id),
    edges.map((edge) => [edge.id, edge.to.id, labelKind(edge)]),
  ]);

/** The drawing's size, and by id each node's box and each edge's label box and path. */
export function place(nodes, edges) {
  const graph = new Graph({ multigraph: true });
  // A source that was centred on a tall flow would begin out of sight.
  const align = nodes.length > MOST_CENTRED ? "UL" : undefined;
  graph.setGraph({ align, rankdir: "LR", nodesep: 20, edgesep: 12, ranksep: 76 });
  for (const node of nodes) graph.setNode(node.id, { ...NODE });
  // Where the order is free, dagre puts the last edge on top.
  for (const edge of edges.toReversed())
    graph.setEdge(edge.from.id, edge.to.id, { ...LABELS[labelKind(edge)], labelpos: "c" }, edge.id);
  layout(graph);
  const places = new Map(nodes.map((node) => [node.id, { box: boxOf(graph.node(node.id)) }]));
  const boxes = [
    ...graph.nodes().map((id) => graph.node(id)),
    ...graph.edges().map((edge) => graph.edge(edge)),
  ];
  const columnWidths = new Map();
  for (const { x, width } of boxes) columnWidths.set(x, Math.max(width, columnWidths.get(x) ?? 0));
  for (const { v, w, name } of graph.edges()) {
    const label = graph.edge(v, w, name);
    const path = pathOf(graph.node(v), label.points.slice(1, -1), graph.node(w), columnWidths);
    places.set(name, { box: boxOf(label), path });
  }
  const { width, height } = graph.graph();
  return { width, height, places };
}

const boxOf = ({ x, y, width, height }) => ({
  left: `${x - width / 2}px`,
  top: `${y - height / 2}px`,
  width: `${width}px`,
  height: `${height}px`,
});

/** Leaves and enters nodes by their sides, and runs level through each column on its way. */
function pathOf(from, bends, to, columnWidths) {
  const direction = Math.sign(to.x - from.x) || 1;
  const sides = (point, width) =>
    [-1, 1].map((side) => ({ x: point.x + (side * direction * width) / 2, y: point.y }));
  const between = bends.flatMap((point) => sides(point, columnWidths.get(point.x) ?? 0));
  const points = [sides(from, NODE.width)[1], ...between, sides(to, NODE.width + 4)[0]];
  const curves = points.slice(1).map(({ x, y }, index) => {
    const middle = (points[index].x + x) / 2;
    return `C${middle} ${points[index].y} ${middle} ${y} ${x} ${y}`;
  });
  return `M${points[0].x} ${points[0].y}${curves.join("")}`;
}
