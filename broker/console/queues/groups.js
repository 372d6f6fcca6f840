// A FIFO queue's groups, and the message that each waits for.

import { fanq } from "../api/client.js";
import { count } from "../base/format.js";
import { POLL_MS, useLoad } from "../base/load.js";
import { html } from "../base/view.js";
import { Pager, usePages } from "../ui/pager.js";
import { Badge, Card, Empty, IconButton, In, Loaded } from "../ui/parts.js";
import { Table } from "../ui/table.js";
import { deleteMessage } from "./messages.js";

function status(group) {
  if (!group.blocked_by) return html`<${Badge} tone="good">Ready<//>`;
  const why = group.blocked_by === "delayed" ? "is delayed" : "is in flight";
  return html`
    <div class="named">
      <${Badge} tone="busy">Blocked<//>
      <span>Its first message ${why}, and is visible <${In} at=${group.blocked_until} /></span>
    </div>
  `;
}

export function Groups({ queue }) {
  const pages = usePages();
  const load = () => fanq.get(["queues", queue.arn, "groups"], { after: pages.after });
  const result = useLoad(load, [pages.after], { every: POLL_MS, lingers: true });
  const head = (group) => html`
    <span class="copyable">
      <code>${group.head_id}</code>
      <${IconButton}
        icon="trash"
        label="Delete the first message of ${group.name}"
        onClick=${() => deleteMessage(queue, group.head_id, group.head_sequence)}
      />
    </span>
  `;
  const columns = [
    {
      title: "Group",
      cell: (group) => html`<code>${group.name}</code>`,
    },
    { title: "Messages", number: true, cell: (group) => count(group.size) },
    { title: "Status", cell: status },
    { title: "First message", minor: true, cell: head },
    { title: "Its receives", number: true, minor: true, cell: (group) => group.head_receive_count },
  ];
  return html`
    <${Card} flush>
      <${Loaded} result=${result}>
        ${({ groups, next }) => html`
          ${
            groups.length
              ? html`
                  <${Table}
                    label="Groups"
                    columns=${columns}
                    rows=${groups}
                    keyOf=${(group) => group.name}
                  />
                `
              : html`<${Empty} icon="queue" title="No group has messages" />`
          }
          <${Pager} pages=${pages} next=${next} />
        `}
      <//>
    <//>
  `;
}
