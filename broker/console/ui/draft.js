// The fields that sending to a queue and publishing to a topic share.

import { html } from "../base/view.js";
import { Field } from "./fields.js";
import { attributesOf, Pairs } from "./pairs.js";

export const EMPTY_DRAFT = { body: "", group: "", deduplication: "", attributes: [] };

export const draftRequest = (draft) => ({
  MessageAttributes: attributesOf(draft.attributes),
  MessageGroupId: draft.group || undefined,
  MessageDeduplicationId: draft.deduplication || undefined,
});

export const Draft = ({ bind, fifo, children }) => html`
  <div class="fields">
    <${Field} label="Body" rows="7" placeholder='{"order": 7}' ...${bind("body")} />
    <${Field}
      label="Group id"
      ...${bind("group")}
      help=${fifo ? "The messages of a group keep their order." : "Optional. Groups share consumers fairly."}
    />
    ${
      fifo &&
      html`
        <${Field}
          label="Deduplication id"
          ...${bind("deduplication")}
          help="Optional with content-based deduplication."
        />
      `
    }
    ${children}
    <${Pairs} noun="Attribute" typed ...${bind("attributes")} />
  </div>
`;
