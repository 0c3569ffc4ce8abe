// Three canvases: the object from above, the wider scene with the ego, and the object from the side.
import { drawAbove, drawOverview, drawSide } from "./draw.js";
import { clamp, h, useEffect, useLayoutEffect, useRef, useState } from "./shared.js";

export function Views({ picture, frame, points, theme, note }) {
  const [zoom, setZoom] = useState(1);
  const above = useRef();
  useEffect(() => {
    const wheel = (event) => {
      event.preventDefault(); // React's own wheel listeners are passive, and would scroll the panel too
      setZoom((old) => clamp(old * Math.exp(-event.deltaY / 500), 0.2, 5));
    };
    above.current.addEventListener("wheel", wheel, { passive: false });
  }, []);
  const scene = { picture, frame, points, zoom, theme };
  const caption = (text) => h("figcaption", null, text);
  return h(
    "div",
    { className: "views" },
    h("figure", { className: "above", ref: above, title: "Scroll to zoom" }, h(Canvas, { name: "above", draw: drawAbove, scene }), caption(["From above", note].filter(Boolean).join(" · "))),
    h("figure", null, h(Canvas, { name: "overview", draw: drawOverview, scene }), caption("Overview")),
    h("figure", null, h(Canvas, { name: "side", draw: drawSide, scene }), caption("From the side")),
  );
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
