// The latest reading of /_fanq/map. One request feeds the map, the lists and the search.

import { byName } from "../base/format.js";
import { POLL_MS, useLoad } from "../base/load.js";
import { store } from "../base/store.js";
import { useLayoutEffect, useRef } from "../base/view.js";
import { fanq } from "./client.js";

const RATE_WINDOW_MS = 10_000;
const KINDS = ["queues", "topics", "subscriptions", "consumers"];
const TOTALS = ["sent", "deleted", "published", "delivered", "failed", "dead_lettered", "received"];

/** The reading, with some indexes. Each thing in it has `rates`: its totals' growth a second. */
export const world = store(null);

/** Keeps `world` fresh. Gives the error, if there is one. */
export function useWatch() {
  const earlier = useRef([]);
  const read = async () => withRates(await fanq.get(["map"]), earlier.current);
  const { data, error } = useLoad(read, [], { every: POLL_MS });
  useLayoutEffect(() => {
    world.set(data ?? null);
    return () => world.set(null);
  }, [data]);
  return error;
}

function withRates(reading, earlier) {
  const things = KINDS.flatMap((kind) => reading[kind]);
  const at = performance.now();
  // Behind a load balancer readings come from several nodes, each with totals of its own.
  const own = earlier.filter((each) => each.node === reading.node);
  const base = own.find((each) => at - each.at <= RATE_WINDOW_MS) ?? own.at(-1);
  for (const thing of things) {
    const before = base?.byArn.get(thing.arn);
    const growth = (name) => Math.max(0, ((thing[name] - before[name]) * 1000) / (at - base.at));
    const names = TOTALS.filter((name) => name in thing);
    thing.rates = Object.fromEntries(names.map((name) => [name, before ? growth(name) : 0]));
  }
  reading.queues.sort(byName);
  reading.topics.sort(byName);
  const latest = {
    ...reading,
    at,
    byArn: new Map(things.map((thing) => [thing.arn, thing])),
    deadLetterQueues: new Set(things.map((thing) => thing.dead_letter_arn)),
  };
  earlier.push(latest);
  earlier.splice(0, earlier.length - 10);
  return latest;
}

/** The broker's time, which a test may have frozen or moved. */
export const now = () => world.get()?.now ?? Date.now();
