// A copy of each message as it arrives, even if a consumer takes it at once.

import { fanq } from "../api/client.js";
import { plural } from "../base/format.js";
import { html, useEffect, useState } from "../base/view.js";
import { Button, Card, Empty, Failure } from "../ui/parts.js";
import { Message } from "./message.js";

// Copying a flood would cost the broker more than anyone could read.
const MOST_COPIED = 200;

export function Live({ queue }) {
  const [isOn, setOn] = useState(true);
  const [{ messages, isListening, error }, setState] = useState({ messages: [] });
  useEffect(() => {
    if (!isOn) return undefined;
    const stop = new AbortController();
    async function listen() {
      let copies = [];
      for await (const line of fanq.lines(["queues", queue.arn, "tail"], stop.signal)) {
        if (line?.ended) throw new Error(line.ended);
        if (line?.message) copies = [{ ...line.message, number: copies.length }, ...copies];
        setState({ messages: copies, isListening: true });
        if (copies.length === MOST_COPIED) break;
      }
    }
    listen()
      .catch((error) => stop.signal.aborted || setState((last) => ({ ...last, error })))
      .then(() => stop.signal.aborted || setOn(false));
    return () => stop.abort();
  }, [isOn]);

  const status = isOn ? (isListening ? "Listening" : "Connecting") : "Stopped";
  return html`
    <${Card} flush>
      <header>
        <span class="pulse ${isOn ? "" : "still"}">
          ${status}: ${plural(messages.length, "message")}
        </span>
        <${Button} tone="small" onClick=${() => setOn(!isOn)}>${isOn ? "Stop" : "Start again"}<//>
      </header>
      <${Failure} error=${error} />
      ${messages.map((message) => html`<${Message} key=${message.number} message=${message} />`)}
      ${
        !messages.length &&
        html`
          <${Empty} icon="clock" title="Nothing has arrived yet">
            <p>
              The next ${MOST_COPIED} messages are copied here, even if a consumer takes them at
              once.
            </p>
          <//>
        `
      }
    <//>
  `;
}
