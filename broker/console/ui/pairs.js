// Editors for lists of names and values: tags, and message attributes.

import { html } from "../base/view.js";
import { Button, IconButton } from "./parts.js";

const TYPES = ["String", "Number", "String.Array", "Binary"];

/** Rows are `{name, value}`, and also have a `type` if `typed`. */
export function Pairs({ noun, typed, value: rows, onChange }) {
  const cell = (row, index, part) => ({
    value: row[part],
    "aria-label": `${noun} ${index + 1} ${part}`,
    onInput: (event) => onChange(rows.with(index, { ...row, [part]: event.target.value })),
  });
  const add = () => onChange([...rows, { name: "", type: "String", value: "" }]);
  return html`
    <fieldset class="pairs spans">
      <legend>${noun}s</legend>
      ${rows.map(
        (row, index) => html`
          <div>
            <input placeholder="Name" ...${cell(row, index, "name")} />
            ${
              typed &&
              html`
                <select ...${cell(row, index, "type")}>
                  ${TYPES.map((type) => html`<option>${type}</option>`)}
                </select>
              `
            }
            <input
              placeholder=${row.type === "Binary" ? "Base64" : "Value"}
              ...${cell(row, index, "value")}
            />
            <${IconButton}
              icon="close"
              label="Remove ${noun.toLowerCase()} ${index + 1}"
              onClick=${() => onChange(rows.toSpliced(index, 1))}
            />
          </div>
        `,
      )}
      <${Button} icon="plus" tone="small" onClick=${add}>Add ${noun.toLowerCase()}<//>
    </fieldset>
  `;
}

const filled = (rows) => rows.filter((row) => row.name || row.value);

export const tagRows = (tags) => Object.entries(tags).map(([name, value]) => ({ name, value }));

export const tagsOf = (rows) =>
  Object.fromEntries(filled(rows).map((row) => [row.name, row.value]));

export const attributesOf = (rows) =>
  Object.fromEntries(
    filled(rows).map(({ name, type, value }) => [
      name,
      { DataType: type, [type === "Binary" ? "BinaryValue" : "StringValue"]: value },
    ]),
  );
