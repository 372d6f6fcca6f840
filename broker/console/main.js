// The console is a client of the AWS APIs and of /_fanq/. It checks nothing itself: it sends what
// was typed and shows what the broker answers.
//
//   api/    signed requests, and who makes them       base/   state, routes, formats
//   ui/     parts that every page uses                shell/  what surrounds the pages
//   map/ queues/ topics/ trace/ metrics/              the pages

import { html, render } from "./base/view.js";
import { App } from "./shell/app.js";

render(html`<${App} />`, document.getElementById("app"));
