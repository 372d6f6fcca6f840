// The page is named in the address after #, so the console works under any path prefix.

import { store } from "./store.js";

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

const read = () => location.hash.slice(2).split("/").filter(Boolean).map(decoded);

/** The parts of the address, such as ["queues", "billing", "settings"]. */
export const route = store(read());

addEventListener("hashchange", () => route.set(read()));

export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export function go(...parts) {
  location.hash = link(...parts);
}
