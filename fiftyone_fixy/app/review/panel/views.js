// The canvases: the camera and the object from above, then the wider scene, the side, and the whole track.
import { drawCrop } from "./camera.js";
import { drawAbove, drawOverview, drawSide, drawStack } from "./draw.js";
import { clamp, h, useEffect, useLayoutEffect, useRef, useState } from "./shared.js";

// `sensed` holds the frame's points and crop, once they have arrived.
export function Views({ picture, frame, sensed, track, theme, bare }) {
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
  const figure = (name, draw, scene, caption, props) =>
    h(
      "figure",
      { className: `${name} ${enlarged === name ? "enlarged" : ""}`, onClick: () => setEnlarged(enlarged ? null : name), ...props },
      h(Canvas, { name, draw, scene: { picture, theme, ...scene } }),
      h("figcaption", { "data-fixy": `${name}-caption` }, caption),
      name === "above" && counts && h("small", { "data-fixy": "counts" }, counts),
    );
  const { points, counts, crop } = sensed ?? {};
  const lidar = !sensed ? " · loading…" : points ? "" : " · no lidar";
  const camera = !sensed ? "Loading…" : (crop?.caption ?? "No camera shows it in this frame");
  const stack = track?.stack;
  const stacked = stack || (!track && picture.frames.length > 1 && points); // keeps their room while they load
  const drawIfThere = stack ? drawStack : () => {};
  return h(
    "div",
    { className: "views" },
    h(
      "div",
      { className: "large" },
      picture.has_camera && figure("camera", drawCrop, { crop, bare }, camera),
      figure("above", drawAbove, { frame, points, zoom }, `From above${lidar}`, { ref: above, title: "Scroll to zoom" }),
    ),
    h(
      "div",
      null,
      figure("overview", drawOverview, { frame, points }, "Overview"),
      figure("side", drawSide, { frame, points }, "From the side"),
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
      h("figcaption", null, picture.frames[crop.frame].number),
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
  }, Object.values(scene));
  return h("canvas", { ref: canvas, "data-fixy": name });
}
