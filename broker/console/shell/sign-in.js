import { fanq } from "../api/client.js";
import { begin } from "../api/session.js";
import { useAction } from "../base/load.js";
import { html } from "../base/view.js";
import { Field, submitting, useForm } from "../ui/fields.js";
import { Button, Failure } from "../ui/parts.js";

export function SignIn() {
  const [typed, bind] = useForm({ id: "", secret: "", token: "" });
  const [signIn, { busy, error }] = useAction(async () => {
    const keys = { id: typed.id.trim(), secret: typed.secret, token: typed.token.trim() };
    // Any region will do for this question, whose answer names the broker's own.
    begin(await fanq.get(["identity"], {}, { as: { keys, region: "us-east-1" } }), keys);
  });
  return html`
    <form class="card stack" onSubmit=${submitting(signIn)}>
      <img src="console/logo.svg" alt="" />
      <h1>Sign in to fanq</h1>
      <${Field} label="Access key id" required autofocus autocomplete="username" ...${bind("id")} />
      <${Field}
        label="Secret access key"
        required
        type="password"
        autocomplete="current-password"
        ...${bind("secret")}
      />
      <details>
        <summary>Temporary credentials</summary>
        <${Field} label="Session token" type="password" ...${bind("token")} />
      </details>
      <${Failure} error=${error} />
      <${Button} type="submit" tone="primary" busy=${busy}>Sign in<//>
      <small>This tab signs its requests with the secret. It is never sent or stored.</small>
    </form>
  `;
}
