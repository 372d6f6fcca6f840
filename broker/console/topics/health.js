// Whether a subscription gets its messages, why not, and sending again what was kept.

import { fanq } from "../api/client.js";
import { count, plural, rate } from "../base/format.js";
import { POLL_MS, useAction, useLoad } from "../base/load.js";
import { html } from "../base/view.js";
import { Icon } from "../ui/icons.js";
import { notify } from "../ui/notices.js";
import { Badge, Button, Failure, Figures } from "../ui/parts.js";
import { Fix } from "./grant.js";

export const PROBLEMS = {
  denied: { tone: "bad", title: "Denied" },
  failed: { tone: "bad", title: "Failing" },
  unconfirmed: { tone: "busy", title: "Unconfirmed" },
};

export function StatusBadge({ of: { problem } }) {
  const { tone, title } = PROBLEMS[problem?.kind] ?? { tone: "good", title: "Active" };
  return html`<${Badge} tone=${tone}>${title}<//>`;
}

export const Reason = ({ problem }) =>
  problem &&
  html`
    <p class="callout ${PROBLEMS[problem.kind].tone}">
      <${Icon} name="warning" />
      ${problem.reason}
    </p>
  `;

export function Health({ subscription: { arn, topic_arn: topicArn, problem, rates } }) {
  const { data } = useLoad(() => fanq.get(["subscriptions", arn]), [arn], { every: POLL_MS });
  const figures = [
    ["Delivered", rate(rates.delivered)],
    ["Failed", rate(rates.failed)],
    ["Waiting", data ? count(data.waiting) : "–"],
    ["Kept", data ? count(data.kept) : "–"],
  ];
  return html`
    <${Reason} problem=${problem} />
    ${problem?.fix && html`<${Fix} statement=${problem.fix} topicArn=${topicArn} />`}
    <${Figures} of=${figures} />
    ${
      data?.kept > 0 &&
      html`<${Redeliver} arn=${arn} label="Redeliver ${plural(data.kept, "kept message")}" />`
    }
  `;
}

/** Sends one kept message again, or with no `messageId` all of them. */
export function Redeliver({ arn, messageId, label = "Redeliver" }) {
  const [redeliver, { busy, error }] = useAction(async () => {
    const { redelivered, kept } = await fanq.post(["subscriptions", arn, "redeliver"], {
      message_id: messageId,
    });
    notify(
      `Tried ${plural(redelivered, "message")} again.${kept ? ` Still kept: ${count(kept)}.` : ""}`,
    );
  });
  return html`
    <div>
      <${Button} tone="small" icon="again" busy=${busy} onClick=${() => redeliver()}>${label}<//>
    </div>
    <${Failure} error=${error} />
  `;
}
