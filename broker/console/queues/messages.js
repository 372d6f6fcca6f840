// Browsing and searching a queue. Nothing is received, so no count or timer changes.

import { fanq } from "../api/client.js";
import { count, plural } from "../base/format.js";
import { POLL_MS, useLoad } from "../base/load.js";
import { html, useEffect, useRef, useState } from "../base/view.js";
import { confirmFirst } from "../ui/dialogs.js";
import { Search } from "../ui/fields.js";
import { notify } from "../ui/notices.js";
import { Pager, usePages } from "../ui/pager.js";
import { Button, Card, Empty, Failure, Loaded } from "../ui/parts.js";
import { Message } from "./message.js";

const PAGE_SIZE = 25;
const TYPING_MS = 250;

export function Messages({ queue }) {
  const [search, setSearch] = useState("");
  return html`
    <${Card} flush>
      <header>
        <${Search}
          label="Search bodies, ids and attributes"
          value=${search}
          onChange=${setSearch}
        />
        <small>Looking does not receive them.</small>
      </header>
      ${
        search
          ? html`<${Found} key=${search} queue=${queue} search=${search} />`
          : html`<${Browse} queue=${queue} />`
      }
    <//>
  `;
}

const peek = (queue, query, options) => fanq.get(["queues", queue.arn, "messages"], query, options);

function Browse({ queue }) {
  const pages = usePages();
  const list = useRef(null);
  const load = () => peek(queue, { after: pages.after, limit: PAGE_SIZE });
  const result = useLoad(load, [pages.after], {
    every: POLL_MS,
    lingers: true,
    // While a message is open the list holds still, though a consumer may take that message.
    unless: () => list.current?.querySelector("details[open]"),
  });
  return html`
    <${Loaded} result=${result}>
      ${({ messages, next }) => html`
        <div ref=${list}><${List} queue=${queue} messages=${messages} /></div>
        ${
          !messages.length &&
          html`<${Empty} icon="queue" title="No messages"><p>Those that arrive appear here.</p><//>`
        }
        <${Pager} pages=${pages} next=${next} />
      `}
    <//>
  `;
}

/** The broker reads a bounded stretch for each request, so a search is a series of them. */
function Found({ queue, search }) {
  const [progress, setProgress] = useState({ messages: [], scanned: 0, next: "0" });
  const [wanted, setWanted] = useState(PAGE_SIZE);
  const { messages, scanned, next, error } = progress;
  const isRunning = next !== null && messages.length < wanted && !error;
  useEffect(() => {
    if (!isRunning) return undefined;
    const stop = new AbortController();
    async function step() {
      const query = { after: next, search, limit: wanted - messages.length };
      const page = await peek(queue, query, { signal: stop.signal });
      setProgress((last) => ({
        messages: [...last.messages, ...page.messages],
        scanned: last.scanned + page.scanned,
        next: page.next,
      }));
    }
    const failed = (error) => stop.signal.aborted || setProgress((last) => ({ ...last, error }));
    const timer = setTimeout(() => step().catch(failed), scanned ? 0 : TYPING_MS);
    return () => {
      clearTimeout(timer);
      stop.abort();
    };
  }, [isRunning, next]);

  const forget = (gone) =>
    setProgress((last) => ({ ...last, messages: last.messages.filter((each) => each !== gone) }));
  const toggle = () => setWanted(isRunning ? 0 : messages.length + PAGE_SIZE);
  return html`
    <${List} queue=${queue} messages=${messages} onDeleted=${forget} />
    ${
      next === null &&
      !messages.length &&
      html`<${Empty} icon="search" title="No message has that text" />`
    }
    <footer class="more">
      <${Failure} error=${error} />
      <span role="status" aria-busy=${isRunning}>
        ${isRunning ? "Searching: " : ""}${count(messages.length)} found
        in ${plural(scanned, "message")}
      </span>
      ${
        next !== null &&
        !error &&
        html`<${Button} tone="small" onClick=${toggle}>${isRunning ? "Stop" : "Search on"}<//>`
      }
    </footer>
  `;
}

function List({ queue, messages, onDeleted }) {
  const remove = (message) =>
    deleteMessage(queue, message.id, message.sequence, () => onDeleted?.(message));
  return messages.map(
    (message) => html`
      <${Message} key=${message.sequence} message=${message}>
        <div class="row">
          <${Button} tone="small" icon="trash" onClick=${() => remove(message)}>Delete message<//>
        </div>
      <//>
    `,
  );
}

export const deleteMessage = (queue, id, sequence, onDeleted) =>
  confirmFirst({
    title: "Delete this message?",
    text: `No consumer will get ${id}. This cannot be undone.`,
    verb: "Delete",
    async action() {
      await fanq.delete(["queues", queue.arn, "messages", sequence]);
      notify("Deleted the message.");
      onDeleted?.();
    },
  });
