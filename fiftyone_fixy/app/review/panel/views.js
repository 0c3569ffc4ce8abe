// The canvases: the camera and the object from above, then the wider scene, the side, and the whole track.
import { dragged, gripAt } from "./adjust.js";
import { drawCrop } from "./camera.js";
import { drawAbove, drawOverview, drawSide, drawStack, viewAbove, viewSide } from "./draw.js";
import { clamp, h, useEffect, useLayoutEffect, useRef, useState } from "./shared.js";

const DRAG_PX = 4; // less is a click

// `sensed` holds the frame's points and crop, once they have arrived. `hand` is null for a box that cannot be
// adjusted, or else has its `shape`, whether it has `moved`, and the function to `change` it.
export function Views({ picture, frame, sensed, track, theme, bare, hand, adjusting }) {
  const [hovered, setHovered] = useState(null);
  const drag = useRef();
  const [zoom, setZoom] = useState(1);
  const [enlarged, setEnlarged] = useState(null);
  const above = useRef();
  useEffect(() => {
    const wheel = (event) => {
      event.preventDefault(); // React's own wheel listeners are passive, and would scroll the panel too
      setZoom((old) => clamp(old * Math.exp(-event.deltaY / 500), 0.2, 5));
    };
    above.current.addEventListener("wheel", wheel, { passive: false });
  }, []);
  const heldIn = (name) => hand && { shape: hand.shape, moved: hand.moved, grips: adjusting || hovered === name };

  function dragging(name, viewOf) {
    const under = ({ currentTarget: figure, clientX, clientY }) => {
      const { left, top, width, height } = figure.firstChild.getBoundingClientRect();
      return { view: viewOf({ width, height }, { picture, frame, zoom }), pixel: [clientX - left, clientY - top] };
    };
    const end = () => drag.current?.moved && hand.change((shape) => shape, 0);
    return {
      onPointerDown(event) {
        const { view, pixel } = under(event);
        const grip = event.button === 0 && gripAt(view, hand.shape, pixel);
        drag.current = grip && { view, grip, from: pixel, shape: hand.shape };
        if (grip) event.currentTarget.setPointerCapture(event.pointerId);
      },
      onPointerMove(event) {
        const { view, pixel } = under(event);
        const held = event.buttons === 1 && drag.current;
        if (!held) {
          const grip = gripAt(view, hand.shape, pixel);
          event.currentTarget.style.cursor = !grip ? "" : grip.faces?.length === 0 ? "move" : "grab";
          return setHovered(name);
        }
        held.moved ||= Math.hypot(pixel[0] - held.from[0], pixel[1] - held.from[1]) >= DRAG_PX;
        if (held.moved) hand.change(() => dragged(held.view, held.shape, held.grip, held.from, pixel), null);
      },
      onPointerUp: end,
      onPointerCancel: end,
      onPointerLeave: () => setHovered(null),
    };
  }

  const enlarge = (name) => {
    if (!drag.current?.moved) setEnlarged(enlarged ? null : name);
    drag.current = null;
  };
  const figure = (name, draw, scene, caption, props) =>
    h(
      "figure",
      { className: `${name} ${enlarged === name ? "enlarged" : ""}`, onClick: () => enlarge(name), ...props },
      h(Canvas, { name, draw, scene: { picture, theme, ...scene } }),
      h("figcaption", { "data-fixy": `${name}-caption` }, caption),
      name === "above" && counts && h("small", { "data-fixy": "counts" }, counts),
    );
  const { points, counts, crop, neighbours } = sensed ?? {};
  const lidar = !sensed ? " · loading…" : points ? "" : " · no lidar";
  const camera = !sensed ? "Loading…" : (crop?.caption ?? "No camera shows it in this frame");
  const stack = track?.stack;
  const stacked = stack || (!track && picture.frames.length > 1 && points); // keeps their room while they load
  const drawIfThere = stack ? drawStack : () => {};
  const cameraFigure = picture.has_camera && figure("camera", drawCrop, { crop, bare }, camera);
  const aboveProps = { ref: above, title: "Scroll to zoom", ...(hand && dragging("above", viewAbove)) };
  return h(
    "div",
    { className: `views ${adjusting ? "adjusting" : ""}` },
    h("div", { className: "large" }, cameraFigure, figure("above", drawAbove, { frame, points, neighbours, zoom, held: heldIn("above") }, `From above${lidar}`, aboveProps)),
    h(
      "div",
      null,
      figure("overview", drawOverview, { frame, points, neighbours }, "Overview"),
      figure("side", drawSide, { frame, points, held: heldIn("side") }, "From the side", hand && dragging("side", viewSide)),
      stacked && figure("stack-above", drawIfThere, { stack, side: false }, stack ? `${stack.frames} frames, above` : "Loading…"),
      stacked && figure("stack-side", drawIfThere, { stack, side: true }, stack ? `${stack.frames} frames, side` : "Loading…"),
    ),
  );
}

// The object across its frames. A click goes to that frame.
export function Strip({ picture, frame, strip = [], theme, bare, onStep }) {
  const tile = (crop) =>
    h(
      "figure",
      { key: crop.frame, "aria-current": crop.frame === frame, onClick: () => onStep(crop.frame) },
      h(Canvas, { name: "tile", draw: drawCrop, scene: { picture, crop, theme, bare, small: true } }),
      h("figcaption", null, picture.frames[crop.frame]?.number),
    );
  return h("div", { className: "strip", "data-fixy": "strip" }, strip.map(tile));
}

function Canvas({ name, draw, scene }) {
  const canvas = useRef();
  useLayoutEffect(() => {
    const element = canvas.current;
    let painted;
    const paint = () => {
      const { clientWidth: width, clientHeight: height } = element;
      if (painted === (painted = `${width} ${height}`)) return;
      element.width = width * devicePixelRatio;
      element.height = height * devicePixelRatio;
      const pen = element.getContext("2d");
      pen.scale(devicePixelRatio, devicePixelRatio);
      const style = getComputedStyle(element);
      pen.font = `12px ${style.fontFamily}`;
      draw({ pen, width, height, colour: (variable) => style.getPropertyValue(variable) }, scene);
    };
    paint();
    const observer = new ResizeObserver(paint);
    observer.observe(element);
    return () => observer.disconnect();
  }, Object.entries(scene).map(([key, value]) => (key === "held" ? JSON.stringify(value) : value)));
  return h("canvas", { ref: canvas, "data-fixy": name });
}
