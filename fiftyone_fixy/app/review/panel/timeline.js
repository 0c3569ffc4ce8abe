// Which source has a box on the object in which frame. Clicking or dragging steps the views.
import { h, sourceColour } from "./shared.js";

export function Timeline({ picture, frame, onStep }) {
  const { frames, sources } = picture;
  const lanes = sources.map((source, index) => ({
    name: source.field,
    colour: sourceColour(sources, index),
    boxes: frames.map(({ boxes }) => boxes.filter((box) => box.source === index && box.own)),
    known: frames.map(({ known }) => known[index]),
  }));
  const fixes = frames.map(({ proposals }) => proposals.filter(({ own, action }) => own && action));
  if (fixes.flat().length) lanes.push({ name: "proposed fix", colour: "--proposal", boxes: fixes });
  const step = (event) => {
    if (event.buttons !== 1) return;
    const { left, width } = event.currentTarget.getBoundingClientRect();
    event.currentTarget.setPointerCapture(event.pointerId);
    onStep(Math.floor(((event.clientX - left) / width) * frames.length));
  };
  const across = (first, last) => ({ left: `${(100 * first) / frames.length}%`, width: `${(100 * (last - first + 1)) / frames.length}%` });
  return h(
    "div",
    { className: "timeline" },
    h("div", { className: "names" }, lanes.map(({ name, colour }) => h("div", { key: name, title: name, style: { color: `var(${colour})` } }, name))),
    h(
      "div",
      { className: "lanes", "data-fixy": "timeline", onPointerDown: step, onPointerMove: step },
      h("div", { className: "span", style: across(...picture.span) }),
      lanes.map((lane) => h(Lane, { key: lane.name, ...lane })),
      h("div", { className: "key", title: "Key frame", style: across(picture.key_frame, picture.key_frame) }),
      h("div", { className: "cursor", style: across(frame, frame) }),
    ),
  );
}

// The shade changes wherever the class or id does, two boxes in one frame split the cell, and an ignored one is hollow.
function Lane({ colour, boxes, known }) {
  const all = boxes.flat().filter((box) => !box.ignored).map((box) => box.name);
  const uses = (name) => all.filter((other) => other === name).length;
  const names = [...new Set(all)].sort((a, b) => uses(b) - uses(a));
  const cell = (inFrame, index) =>
    h(
      "div",
      { key: index, className: known?.[index] === false ? "unknown" : "", title: inFrame.map((box) => box.name).join(", ") },
      inFrame.map((box, place) => h("i", { key: place, className: box.ignored ? "ignored" : names.indexOf(box.name) % 2 ? "other" : "" })),
    );
  return h("div", { className: "lane", style: { color: `var(${colour})` } }, boxes.map(cell));
}
