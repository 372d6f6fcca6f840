// The name of a new queue or topic. Checking FIFO adds the suffix, and typing the suffix checks it.

import { html } from "../base/view.js";
import { Check, Field } from "./fields.js";

export const UNNAMED = { name: "", fifo: false };

export function named(values) {
  const fifo = values.fifo || values.name.endsWith(".fifo");
  return { fifo, name: fifo ? values.name.replace(/(\.fifo)?$/, ".fifo") : values.name };
}

export const Naming = ({ bind, fifo, longest }) => html`
  <div class="fields">
    <${Field}
      label="Name"
      required
      ...${bind("name")}
      help="Up to ${longest} letters, digits, - and _."
    />
    <${Check}
      label="FIFO"
      ...${bind("fifo")}
      value=${fifo}
      help="Keeps order and drops duplicates. The name ends in .fifo."
    />
  </div>
`;
