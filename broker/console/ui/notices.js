// Short confirmations that pass by themselves.

import { store } from "../base/store.js";
import { html } from "../base/view.js";
import { Icon } from "./icons.js";

const SHOWN_MS = 5000;
const notices = store([]);

export function notify(text) {
  const notice = { text };
  notices.set([...notices.get().slice(-2), notice]);
  setTimeout(() => notices.set(notices.get().filter((each) => each !== notice)), SHOWN_MS);
}

export const Notices = () => html`
  <div class="notices" role="status">
    ${notices.use().map(
      (each) => html`
        <p key=${each}>
          <${Icon} name="check" />
          ${each.text}
        </p>
      `,
    )}
  </div>
`;
