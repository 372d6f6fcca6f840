// Forms for the attributes of queues, topics and subscriptions, made from tables of settings.
//
// A setting has AWS's `name`, a `label`, a line of `help`, and the `initial` value that a resource
// has without it. It is a number in a `range`, a `flag`, one of `options`, `json`, or else text,
// unless it has a `View` of its own.
// A range is only shown: the broker decides. `warning(before, after)` says what a change destroys.

import { bytes, count, duration } from "../base/format.js";
import { indented } from "../base/json.js";
import { useAction, useLoad } from "../base/load.js";
import { html, useState } from "../base/view.js";
import { confirmFirst } from "./dialogs.js";
import { Check, Field, submitting, useForm } from "./fields.js";
import { notify } from "./notices.js";
import { Pairs, tagRows, tagsOf } from "./pairs.js";
import { Button, Card, Failure, Loaded } from "./parts.js";

const IN_WORDS = { seconds: duration, bytes };

/** What a form starts with, given a resource's attributes. */
export const valuesOf = (settings, attributes = {}) =>
  Object.fromEntries(
    settings.map(({ name, json, initial = "" }) => {
      const value = attributes[name] ?? initial;
      return [name, json ? indented(value) : value];
    }),
  );

/** The attributes that the form has changed. Sending no others spares someone else's edits. */
export const changesOf = (settings, before, values) =>
  Object.fromEntries(
    settings
      .filter(({ name }) => values[name] !== before[name])
      .map(({ name }) => [name, values[name]]),
  );

/** Which tags to set, and which to remove. */
const tagChanges = (before, after) => ({
  set: Object.entries(after).filter(([name, value]) => before[name] !== value),
  removed: Object.keys(before).filter((name) => !Object.hasOwn(after, name)),
});

function Setting({ setting, value, onChange }) {
  const { label, help, range, unit, flag, options, json, example, View } = setting;
  if (View) return html`<${View} setting=${setting} value=${value} onChange=${onChange} />`;
  if (flag) {
    return html`
      <${Check}
        label=${label}
        help=${help}
        value=${value === "true"}
        onChange=${(checked) => onChange(String(checked))}
      />
    `;
  }
  const inWords = range && Number(value) >= 60 && IN_WORDS[unit]?.(Number(value));
  return html`
    <${Field}
      label=${label}
      value=${value}
      onChange=${onChange}
      options=${options}
      rows=${json && Math.min(14, Math.max(2, value.split("\n").length))}
      placeholder=${example}
      inputmode=${range && "numeric"}
      unit=${inWords}
      help=${range ? `${help} ${count(range[0])} to ${count(range[1])} ${unit}.` : help}
    />
  `;
}

/** Settings under the headings of their `group`. */
export const Settings = ({ settings, bind }) =>
  [...Map.groupBy(settings, (each) => each.group ?? "")].map(
    ([group, members]) => html`
      <fieldset class="group" key=${group}>
        ${group && html`<legend>${group}</legend>`}
        <div class="fields">
          ${members.map(
            (each) => html`<${Setting} key=${each.name} setting=${each} ...${bind(each.name)} />`,
          )}
        </div>
      </fieldset>
    `,
  );

/** Edits what `read()` gives: `{attributes, tags}`. `write` gets the changes to each. Its child, if
 * any, is a function of the form's values and `bind`. */
export function Editor(properties) {
  const result = useLoad(properties.read, []);
  return html`
    <${Loaded} result=${result}>
      ${(stored) => html`<${Form} stored=${stored} ...${properties} />`}
    <//>
  `;
}

function Form({ title, settings, stored, read, write, children }) {
  const formOf = ({ attributes, tags = {} }) => ({
    ...valuesOf(settings, attributes),
    tags: tagRows(tags),
  });
  const [before, setBefore] = useState(() => formOf(stored));
  const [values, bind, setValues] = useForm(before);
  async function commit() {
    await write(
      changesOf(settings, before, values),
      tagChanges(tagsOf(before.tags), tagsOf(values.tags)),
    );
    const saved = formOf(await read());
    setBefore(saved);
    setValues(saved);
    notify("Saved.");
  }
  const [save, { busy, error }] = useAction(() => {
    const warning = settings
      .map(({ name, warning }) => warning?.(before[name], values[name]))
      .find(Boolean);
    return warning
      ? confirmFirst({ title: "Save?", text: warning, verb: "Save", action: commit })
      : commit();
  });
  return html`
    <${Card} title=${title}>
      <form class="stack" onSubmit=${submitting(save)}>
        <${Settings} settings=${settings} bind=${bind} />
        ${children?.(values, bind)}
        ${stored.tags && html`<${Pairs} noun="Tag" ...${bind("tags")} />`}
        <footer class="save">
          <${Failure} error=${error} />
          <${Button} type="submit" tone="primary" busy=${busy}>Save changes<//>
        </footer>
      </form>
    <//>
  `;
}
