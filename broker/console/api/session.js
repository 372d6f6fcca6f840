// Who the console acts as, and where. Keys stay in this module's memory: a reload forgets them.

import { store } from "../base/store.js";

/** Once known: `{open, account, region, arn, keys}`. */
export const session = store(null);

/** Where the broker's APIs are, which may be under a path prefix. */
export const ROOT = new URL("..", location.href);

/** What a credential scope and an ARN can hold. */
export const ACCOUNT = "[0-9]{12}";
export const REGION = "[a-z0-9\\-]{1,40}";

function asked(name, pattern) {
  const value = new URLSearchParams(location.search).get(name);
  return value?.match(`^${pattern}$`) ? value : null;
}

/** Begins a session with the answer of /_fanq/identity, in the place that the address names. */
export function begin(identity, keys) {
  const account = (identity.open && asked("account", ACCOUNT)) || identity.account;
  enter({ ...identity, keys }, account, asked("region", REGION) ?? identity.default_region);
}

export function switchTo(account, region) {
  const current = session.get();
  const query = new URLSearchParams(current.open ? { account, region } : { region });
  history.replaceState(null, "", `?${query}${location.hash}`);
  enter(current, account, region);
}

function enter(identity, account, region) {
  // A broker with no access keys takes the account from the key's id, and checks no secret.
  const keys = identity.open ? { id: account, secret: "open" } : identity.keys;
  session.set({ ...identity, keys, account, region });
}

export function arnOf(service, name) {
  const { region, account } = session.get();
  return `arn:aws:${service}:${region}:${account}:${name}`;
}

/** Whether an ARN is of the account and the region in view. */
export const isHere = (arn) => arn.startsWith(arnOf(arn.split(":")[2], ""));
