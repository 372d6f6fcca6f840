// The map's surface. It scrolls as any page does, and can also be dragged and zoomed.

import { html, useLayoutEffect, useRef, useState } from "../base/view.js";
import { Button, IconButton } from "../ui/parts.js";

const [SMALLEST, SMALLEST_FITTED, LARGEST] = [0.25, 0.7, 1.5];
const CROWDED = 0.75;
const ZOOM_STEP = 1.25;
const MARGINS = 60;

/** A new `view` starts at the top. A `crowded` one starts small. */
export function Canvas({ view, crowded, onBlank, children }) {
  const surface = useRef(null);
  const hasDragged = useRef(false);
  const [room, setRoom] = useState(1);
  const [chosen, setChosen] = useState(null);
  const zoom = chosen ?? Math.max(SMALLEST_FITTED, Math.min(crowded ? CROWDED : 1, room));
  const zoomBy = (factor) => setChosen(Math.min(LARGEST, Math.max(SMALLEST, zoom * factor)));

  function fit() {
    const widths = [...surface.current.querySelectorAll(".drawing")].map((each) =>
      parseFloat(each.style.width),
    );
    // The panel counts as room, so that selecting something does not rescale the map.
    const ratio = surface.current.closest(".map").clientWidth / (Math.max(0, ...widths) + MARGINS);
    setRoom(ratio);
  }
  useLayoutEffect(fit);
  useLayoutEffect(() => void surface.current.scrollTo(0, 0), [view]);
  useLayoutEffect(() => {
    addEventListener("resize", fit);
    return () => removeEventListener("resize", fit);
  }, []);

  const isBlank = (event) => !event.target.closest("button");
  function drag(event) {
    if (event.buttons !== 1 || event.pointerType !== "mouse") return;
    hasDragged.current = true;
    surface.current.scrollBy(-event.movementX, -event.movementY);
  }
  function pinch(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomBy(Math.exp(-event.deltaY / 400));
  }

  return html`
    <div class="canvas">
      <div
        class="surface"
        ref=${surface}
        role="group"
        aria-label="Map"
        onWheel=${pinch}
        onPointerMove=${drag}
        onPointerDown=${() => (hasDragged.current = false)}
        onClick=${(event) => isBlank(event) && !hasDragged.current && onBlank()}
      >
        <${Arrowheads} />
        <div class="sheet" style=${{ zoom }}>${children}</div>
      </div>
      <div class="zoom">
        <${IconButton} icon="minus" label="Zoom out" onClick=${() => zoomBy(1 / ZOOM_STEP)} />
        <${Button} tone="bare" title="Fit to the window" onClick=${() => setChosen(null)}>
          ${Math.round(zoom * 100)}%
        <//>
        <${IconButton} icon="plus" label="Zoom in" onClick=${() => zoomBy(ZOOM_STEP)} />
      </div>
    </div>
  `;
}

const Arrowheads = () => html`
  <svg class="arrowheads" aria-hidden="true">
    ${["plain", "flowing", "bad", "busy"].map(
      (kind) => html`
        <marker
          id="arrow-${kind}"
          class=${kind}
          viewBox="0 0 8 8"
          refX="7"
          refY="4"
          markerWidth="8"
          markerHeight="8"
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0 0L8 4L0 8z" />
        </marker>
      `,
    )}
  </svg>
`;
