// A reading as nodes and edges, and the parts of that graph which are worth drawing.

import { isHere } from "../api/session.js";
import { byName, endpointName, includes, plural } from "../base/format.js";
import { kindOfProtocol } from "../ui/icons.js";

const KIND_OF_SERVICE = { sqs: "queue", sns: "topic", lambda: "function" };

/** A node has a `subject` if the reading describes it. An edge's is what makes the connection. */
export function graphOf(reading) {
  const nodes = new Map();
  const edges = [];

  function node(
    id,
    kind = (id.startsWith("arn:") && KIND_OF_SERVICE[id.split(":")[2]]) || "webhook",
  ) {
    if (!nodes.has(id)) {
      const subject = reading.byArn.get(id);
      const isAbsent = !subject && ["queue", "topic"].includes(kind);
      const absence =
        isAbsent && (isHere(id) ? "Not found" : id.split(":").slice(3, 5).join(" · "));
      const emblem = kind === "queue" && reading.deadLetterQueues.has(id) ? "deadLetters" : kind;
      nodes.set(id, {
        id,
        kind,
        emblem,
        subject,
        absence,
        name: subject?.name ?? endpointName(id),
        edges: [],
      });
    }
    return nodes.get(id);
  }

  function connect(from, to, kind, subject, details) {
    const edge = { id: `${kind} ${subject.arn}`, from, to, kind, subject, ...details };
    edges.push(edge);
    from.edges.push(edge);
    to.edges.push(edge);
  }

  for (const each of [...reading.topics, ...reading.queues]) node(each.arn);
  for (const each of reading.subscriptions) {
    const [topic, { problem, rates }] = [node(each.topic_arn), each];
    const details = { problem, rate: rates.delivered, filters: each.has_filter };
    connect(
      topic,
      node(each.endpoint, kindOfProtocol(each.protocol)),
      "subscription",
      each,
      details,
    );
    if (each.dead_letter_arn) {
      const note = `undelivered to ${endpointName(each.endpoint)}`;
      connect(topic, node(each.dead_letter_arn), "undelivered", each, {
        note,
        rate: rates.dead_lettered,
      });
    }
  }
  for (const each of reading.queues.filter((queue) => queue.dead_letter_arn)) {
    const note = `after ${plural(each.max_receives, "receive")}`;
    connect(node(each.arn), node(each.dead_letter_arn), "dead-letters", each, {
      note,
      rate: each.rates.dead_lettered,
    });
  }
  for (const each of reading.consumers) {
    const [source, target, { problem, rates }] = [node(each.source_arn), node(each.target), each];
    const taking = { filters: each.has_filter, note: each.enabled ? undefined : "stopped" };
    if (each.kind === "trigger") {
      connect(source, target, "trigger", each, { ...taking, problem, rate: rates.delivered });
    } else {
      connect(source, node(each.arn, "pipe"), "pipe-source", each, {
        ...taking,
        rate: rates.received,
      });
      connect(node(each.arn), target, "pipe-target", each, { problem, rate: rates.delivered });
    }
  }
  return { nodes, edges };
}

/** The given nodes, all that their messages come from, and all that they go to. */
export function lineage(nodes) {
  const reach = (near, far) => {
    const found = new Set(nodes);
    for (const node of found)
      for (const edge of node.edges) if (edge[near] === node) found.add(edge[far]);
    return found;
  };
  return new Set([...reach("from", "to"), ...reach("to", "from")]);
}

/** The nodes that the search, the focus and the choice of only problems leave in view. */
export function chosenNodes(graph, { focus, search, onlyProblems }) {
  let chosen = focus ? [...lineage([focus])] : [...graph.nodes.values()];
  const narrow = (to) => (chosen = chosen.filter((node) => to.has(node)));
  if (search.trim()) narrow(lineage(chosen.filter((node) => includes(node.name, search))));
  if (onlyProblems)
    narrow(
      new Set(graph.edges.filter((edge) => edge.problem).flatMap((edge) => [edge.from, edge.to])),
    );
  return chosen;
}

/** Splits nodes into flows, which are connected groups, and loners. A flow's nodes come depth
 * first, beginning with any problems, so that a large one can be cut short and still make sense. */
export function flowsOf(nodes) {
  const waiting = new Set(nodes);
  const groups = [];
  const urgency = (edge) => Number(Boolean(edge.problem));
  const hasProblem = (node) => node.edges.some((edge) => edge.problem && edge.from === node);
  for (const first of [...nodes.filter(hasProblem), ...nodes]) {
    const group = [];
    for (const stack = [first]; stack.length;) {
      const node = stack.pop();
      if (!waiting.delete(node)) continue;
      group.push(node);
      const edges = node.edges.toReversed().sort((one, other) => urgency(one) - urgency(other));
      for (const edge of edges) stack.push(edge.from === node ? edge.to : edge.from);
    }
    if (group.length) groups.push(group);
  }
  // The order depends on the wiring alone, so that nothing jumps when a problem comes or goes.
  const flows = groups
    .filter((group) => group.length > 1)
    .map((group) => ({ nodes: group, name: group.map((node) => node.id).sort()[0] }));
  return {
    flows: flows.sort((one, other) => other.nodes.length - one.nodes.length || byName(one, other)),
    loners: groups.filter((group) => group.length === 1).flat(),
  };
}
