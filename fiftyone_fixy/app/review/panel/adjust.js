// Adjusting a box by hand: its grips, what dragging each does, and the keys. Shapes are as in draw.js.
import { Button, h, useEffect, useState } from "./shared.js";

const SMALLEST_M = 0.1;
const GRIP_PX = 8;
const KNOB_PX = 22; // from the box's front to the grip that turns it
const STEP_M = 0.05;
const STEP_RAD = Math.PI / 180;
const SIZES = { l: [3, "Length"], w: [4, "Width"], h: [5, "Height"] };

// A place in the box's own axes, and back.
const within = ([x, y, z, , , , yaw], [px, py, pz]) => {
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return [(px - x) * cos + (py - y) * sin, (py - y) * cos - (px - x) * sin, pz - z];
};
const outside = ([x, y, z, , , , yaw], [along, across, up]) => {
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return [x + along * cos - across * sin, y + along * sin + across * cos, z + up];
};

const knobOf = (view, shape) => outside(shape, [shape[3] / 2 + KNOB_PX / view.scale, 0, 0]);
const turns = (view) => !view.axes.includes(2);

// `view.axes` are the box's two axes that it shows. A grip has the `faces` that it pulls, or none to move the box.
export function gripAt(view, shape, pixel) {
  const [u, v] = view.place(...knobOf(view, shape));
  if (turns(view) && Math.hypot(pixel[0] - u, pixel[1] - v) < GRIP_PX + 2) return { turn: true };
  const place = within(shape, view.locate(...pixel));
  const beyond = (axis) => Math.abs(place[axis]) - shape[3 + axis] / 2;
  if (view.axes.some((axis) => beyond(axis) * view.scale > GRIP_PX)) return null;
  const near = view.axes.filter((axis) => -beyond(axis) < Math.min(GRIP_PX / view.scale, shape[3 + axis] / 5));
  return { faces: near.map((axis) => [axis, Math.sign(place[axis])]) };
}

export function dragged(view, shape, grip, from, to) {
  const [start, end] = [from, to].map((pixel) => within(shape, view.locate(...pixel)));
  if (grip.turn) return shape.with(6, shape[6] + Math.atan2(end[1], end[0]) - Math.atan2(start[1], start[0]));
  const pull = end.map((at, axis) => (view.axes.includes(axis) ? at - start[axis] : 0));
  if (!grip.faces.length) return [...outside(shape, pull), ...shape.slice(3)];
  const [size, shift] = [shape.slice(3, 6), [0, 0, 0]];
  for (const [axis, side] of grip.faces) {
    size[axis] = Math.max(size[axis] + side * pull[axis], SMALLEST_M);
    shift[axis] = (side * (size[axis] - shape[3 + axis])) / 2; // the opposite face stays
  }
  return [...outside(shape, shift), ...size, shape[6]];
}

export function drawGrips({ pen, colour }, view, shape) {
  const spot = (axis, side) => view.place(...outside(shape, [0, 0, 0].with(axis, (side * shape[3 + axis]) / 2)));
  pen.strokeStyle = pen.fillStyle = colour("--proposal");
  pen.lineWidth = 1;
  for (const [u, v] of view.axes.flatMap((axis) => [spot(axis, 1), spot(axis, -1)])) pen.fillRect(u - 3, v - 3, 6, 6);
  if (!turns(view)) return;
  const knob = view.place(...knobOf(view, shape));
  pen.beginPath();
  pen.moveTo(...spot(0, 1));
  pen.lineTo(...knob);
  pen.stroke();
  pen.beginPath();
  pen.arc(...knob, 4.5, 0, 2 * Math.PI);
  pen.fill();
}

// `change` takes a function of the box. The arrows move it as the view from above shows it.
export function nudges(change) {
  const add = (index, step) => () => change((shape) => shape.with(index, shape[index] + step));
  const grow = (index, step) => () => change((shape) => shape.with(index, Math.max(shape[index] + step, SMALLEST_M)));
  const sizes = Object.entries(SIZES).flatMap(([key, [index]]) => [[key, grow(index, STEP_M)], [`Shift+${key}`, grow(index, -STEP_M)]]);
  return {
    "Shift+ArrowUp": add(0, STEP_M),
    "Shift+ArrowDown": add(0, -STEP_M),
    "Shift+ArrowLeft": add(1, STEP_M),
    "Shift+ArrowRight": add(1, -STEP_M),
    z: add(2, STEP_M),
    "Shift+z": add(2, -STEP_M),
    q: add(6, STEP_RAD),
    e: add(6, -STEP_RAD),
    x: add(6, Math.PI),
    ...Object.fromEntries(sizes),
  };
}

export function AdjustBar({ shape, change, onReset }) {
  const size = ([index, name]) =>
    h(Metres, { key: name, name, value: shape[index], onChange: (value) => change((old) => old.with(index, value), 0) });
  return h(
    "div",
    { className: "adjust", "data-fixy": "adjust-bar" },
    Object.values(SIZES).map(size),
    h(Button, { name: "flip", shortcut: "X", title: "Swap its front and back", onClick: nudges(change).x }, "Flip"),
    h(Button, { name: "reset", disabled: !onReset, title: "Take back every adjustment of this object", onClick: onReset }, "Reset"),
    h("span", { className: "faint" }, "Drag the box, a side or the knob. Shift+arrows move, Q E turn, L W H grow and Z raises; with Shift, the reverse."),
  );
}

function Metres({ name, value, onChange }) {
  const [text, setText] = useState(null); // while it is typed in
  useEffect(() => setText(null), [value]);
  const typed = Number(text?.replace(",", ".").replace(/m\s*$/, ""));
  const valid = text === null || (Number.isFinite(typed) && typed > 0);
  const leave = (event) => {
    event.stopPropagation(); // or the App would take the key too
    if (event.key === "Escape") setText(null);
    if (event.key === "Enter" && valid) event.target.blur();
  };
  const commit = () => {
    if (text !== null && valid) onChange(typed);
    setText(null);
  };
  const props = { type: "text", inputMode: "decimal", "data-fixy": name.toLowerCase(), "aria-invalid": !valid, title: `${name} in metres` };
  return h(
    "label",
    null,
    name,
    h("input", { ...props, value: text ?? value.toFixed(2), onFocus: ({ target }) => target.select(), onChange: ({ target }) => setText(target.value), onKeyDown: leave, onBlur: commit }),
  );
}
