// Modal dialogs. The browser's own element keeps the focus inside, and closes on Escape.

import { useAction } from "../base/load.js";
import { store } from "../base/store.js";
import { html, useLayoutEffect, useRef } from "../base/view.js";
import { submitting } from "./fields.js";
import { Button, Failure, IconButton } from "./parts.js";

const current = store(null);

export const open = (View, properties) => current.set(html`<${View} key=${{}} ...${properties} />`);
export const close = () => current.set(null);
export const OpenDialog = () => current.use();

export function Dialog({ label, kind = "", children }) {
  const element = useRef(null);
  useLayoutEffect(() => {
    const dialog = element.current;
    const opener = document.activeElement;
    dialog.showModal();
    dialog.querySelector("[data-first], input, textarea, select")?.focus();
    return () => {
      dialog.close();
      opener.focus();
    };
  }, []);
  const cancel = (event) => {
    event.preventDefault();
    close();
  };
  return html`
    <dialog ref=${element} class=${kind} aria-label=${label} onCancel=${cancel}>${children}</dialog>
  `;
}

/** Closes once `action` succeeds. A refusal is shown, and what was typed stays. */
export function FormDialog({ title, verb, action, destroys, wide, children }) {
  const [run, { busy, error }] = useAction(async () => {
    await action();
    close();
  });
  return html`
    <${Dialog} label=${title} kind=${wide ? "wide" : ""}>
      <form onSubmit=${submitting(run)}>
        <header>
          <h2>${title}</h2><${IconButton} icon="close" label="Close" onClick=${close} /></header>
        <div class="stack">${children}</div>
        <footer>
          <${Failure} error=${error} />
          <${Button} onClick=${close} data-first=${destroys}>Cancel<//>
          <${Button} type="submit" tone=${destroys ? "danger" : "primary"} busy=${busy}>${verb}<//>
        </footer>
      </form>
    <//>
  `;
}

/** Asks before something is destroyed. */
export const confirmFirst = ({ text, ...rest }) =>
  open(FormDialog, {
    ...rest,
    destroys: true,
    children: html`<p>${text}</p>`,
  });
