// AWS Signature Version 4. The secret goes into a hash here and nowhere else.

import { hmac } from "../vendor/noble-hashes/hmac.js";
import { sha256 } from "../vendor/noble-hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "../vendor/noble-hashes/utils.js";

const ALGORITHM = "AWS4-HMAC-SHA256";

const digest = (text) => bytesToHex(sha256(utf8ToBytes(text)));
const mac = (key, text) => hmac(sha256, key, utf8ToBytes(text));

/** Percent-encoding as AWS does it, which spares fewer characters than the browser's. */
export const encode = (text) =>
  encodeURIComponent(String(text).toWellFormed()).replace(
    /[!'()*]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
  );

/** A query string or a form, in the order that a signature needs. Absent values are left out. */
export const form = (parameters) =>
  Object.keys(parameters)
    .filter((name) => parameters[name] != null)
    .sort()
    .map((name) => `${encode(name)}=${encode(parameters[name])}`)
    .join("&");

/** The headers with a signature added. Their names are in lower case; the query is a `form`. */
export function signed({ method, url, headers, body }, keys, region, service) {
  const stamp = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  const scope = [stamp.slice(0, 8), region, service, "aws4_request"];
  const sent = { ...headers, "x-amz-date": stamp };
  if (keys.token) sent["x-amz-security-token"] = keys.token;
  const covered = { ...sent, host: url.host };
  const names = Object.keys(covered).sort();
  const request = [
    method,
    url.pathname.split("/").map(encode).join("/"),
    url.search.slice(1),
    ...names.map((name) => `${name}:${covered[name]}`),
    "",
    names.join(";"),
    digest(body ?? ""),
  ].join("\n");
  const key = scope.reduce(mac, utf8ToBytes(`AWS4${keys.secret}`));
  const signature = mac(key, [ALGORITHM, stamp, scope.join("/"), digest(request)].join("\n"));
  const authorization =
    `${ALGORITHM} Credential=${keys.id}/${scope.join("/")}, ` +
    `SignedHeaders=${names.join(";")}, Signature=${bytesToHex(signature)}`;
  return { ...sent, authorization };
}
