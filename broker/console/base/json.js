// JSON is laid out token by token. Parsing and printing it would round large numbers and drop
// repeated keys, and so show a message other than the one that was sent.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
const DEEPEST_INDENT = 24;

/** The object or array that a text holds, or else undefined. */
export function parsed(text) {
  try {
    return /^\s*[{[]/.test(text) ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/** Valid JSON as indented pieces: `[text, kind]`, where punctuation has no kind. */
export function pieces(text) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  return text.match(TOKEN).map((token, index, tokens) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return [token + line()];
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return [line() + token];
    }
    if (token === ",") return [token + line()];
    if (token === ":") return [": "];
    if (token[0] === '"') return [token, tokens[index + 1] === ":" ? "key" : "string"];
    return "{[".includes(token[0]) ? [token] : [token, "literal"];
  });
}

export const indented = (text) =>
  parsed(text)
    ? pieces(text)
        .map(([piece]) => piece)
        .join("")
    : text;
