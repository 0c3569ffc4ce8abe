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
      lanes.map((lane) => h(Lane, { key: lane.name, across, ...lane })),
      h("div", { className: "key", title: "Key frame", style: across(picture.key_frame, picture.key_frame) }),
      h("div", { className: "cursor", style: across(frame, frame) }),
    ),
  );
}

// The shade changes wherever the class or id does, two boxes in one frame split the cell, and an ignored one is hollow.
// Like frames share a cell, and the shortest lie on top, so that one missing frame in a thousand still shows.
function Lane({ colour, boxes, known, across }) {
  const uses = new Map();
  for (const { name, ignored } of boxes.flat()) if (!ignored) uses.set(name, (uses.get(name) ?? 0) + 1);
  const names = [...uses.keys()].sort((a, b) => uses.get(b) - uses.get(a));
  const runs = [];
  boxes.forEach((inFrame, frame) => {
    const look = JSON.stringify([known?.[frame], inFrame.map((box) => box.name)]);
    if (runs.at(-1)?.look === look) runs.at(-1).last = frame;
    else runs.push({ look, inFrame, first: frame, last: frame });
  });
  const cell = ({ inFrame, first, last }) =>
    h(
      "div",
      { key: first, className: known?.[first] === false ? "unknown" : "", style: across(first, last), title: inFrame.map((box) => box.name).join(", ") },
      inFrame.map((box, place) => h("i", { key: place, className: box.ignored ? "ignored" : names.indexOf(box.name) % 2 ? "other" : "" })),
    );
  runs.sort((a, b) => b.last - b.first - (a.last - a.first));
  return h("div", { className: "lane", style: { color: `var(${colour})` } }, runs.map(cell));
}
