// Paging through a list whose pages each name the next.

import { html, useState } from "../base/view.js";
import { Button } from "./parts.js";

export function usePages() {
  const [trail, setTrail] = useState([]);
  return { after: trail.at(-1), trail, setTrail };
}

export function Pager({ pages: { trail, setTrail }, next }) {
  if (!trail.length && !next) return null;
  return html`
    <footer class="more">
      <span>Page ${trail.length + 1}</span>
      <${Button}
        tone="small"
        disabled=${!trail.length}
        onClick=${() => setTrail(trail.slice(0, -1))}
      >
        Previous
      <//>
      <${Button} tone="small" disabled=${!next} onClick=${() => setTrail([...trail, next])}>Next<//>
    </footer>
  `;
}
