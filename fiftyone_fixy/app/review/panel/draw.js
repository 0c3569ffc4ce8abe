// Draws a picture's frame on a canvas. A shape is [x, y, z, length, width, height, yaw] in metres, in the
// axes of the sensor at the key frame, and is drawn with x up the screen.
import { drawGrips } from "./adjust.js";
import { clamp, sourceColour } from "./shared.js";

const CORNERS = [[1, 1], [1, -1], [-1, -1], [-1, 1]];
const FEW_POINTS = 300; // so few are drawn larger
const CLEAR_OF_COUNTS = 42; // pixels from the edge, for the ego's arrow
const OVERVIEW_MARGIN = 32; // pixels, which keep the object and the ego clear of the captions

// A view has `place`, from metres to pixels, and `locate`, the way back. `held` is the box that can be dragged:
// its `shape`, whether it has `moved`, and whether its `grips` show.
export const viewAbove = (size, { picture, frame, zoom }) =>
  fromAbove(size, picture.frames[frame].focus, reachOf(picture.frames[picture.key_frame]) / zoom);

// Square on to the box that can be adjusted, so that its ends and its top are where they seem.
export function viewSide(size, { picture, frame }) {
  const { focus, subject } = picture.frames[frame];
  const turn = subject[6] - focus[6];
  const between = [0, 1, 2].map((axis) => (focus[axis] + subject[axis]) / 2);
  const extent = [3, 4, 5].map((axis) => Math.max(focus[axis], subject[axis]));
  return fromTheSide(size, [...between, ...extent, subject[6] - Math.PI * Math.round(turn / Math.PI)], 1.6);
}

export function drawAbove(canvas, scene) {
  const { picture, frame, points } = scene;
  const { focus } = picture.frames[frame];
  const view = viewAbove(canvas, scene);
  drawCloud(canvas, view, points, focus, 2);
  drawPath(canvas, view, picture.frames.map((other) => other.seen && other.focus), "--path", true);
  drawBoxes(canvas, scene, (shape) => footprint(view, shape), true);
  if (scene.held?.grips) drawGrips(canvas, view, scene.held.shape);
  drawEgo(canvas, view, picture.frames[frame].ego, points ? CLEAR_OF_COUNTS : undefined);
  drawScale(canvas, view.scale);
}

export function drawOverview(canvas, scene) {
  const { picture, frame, points } = scene;
  const { focus, ego } = picture.frames[frame];
  const [x, y] = ego ?? focus;
  const side = Math.min(canvas.width, canvas.height);
  const reach = (Math.max(Math.abs(focus[0] - x) / 2, Math.abs(focus[1] - y) / 2, 12) * side) / Math.max(side - 2 * OVERVIEW_MARGIN, 1);
  const view = fromAbove(canvas, [(focus[0] + x) / 2, (focus[1] + y) / 2], reach);
  drawCloud(canvas, view, points, focus, 1);
  drawPath(canvas, view, picture.frames.map((other) => other.ego), "--faint");
  drawPath(canvas, view, picture.frames.map((other) => other.seen && other.focus), "--path");
  drawBoxes(canvas, scene, (shape) => footprint(view, shape), false);
  drawEgo(canvas, view, ego);
  const { pen, colour } = canvas;
  pen.strokeStyle = colour("--text");
  pen.lineWidth = 1;
  pen.beginPath();
  pen.arc(...view.place(...focus), Math.max(focus[3] * view.scale, 9), 0, 2 * Math.PI);
  pen.stroke();
  if (ego) write(canvas, `${Math.hypot(focus[0] - x, focus[1] - y).toFixed(0)} m from the ego`, 6, canvas.height - 7, "--faint");
}

export function drawSide(canvas, scene) {
  const { picture, frame, points, held } = scene;
  const { focus, subject } = picture.frames[frame];
  const view = viewSide(canvas, scene);
  const [cos, sin] = [Math.cos(view.yaw), Math.sin(view.yaw)];
  const across = (x, y) => (y - subject[1]) * cos - (x - subject[0]) * sin;
  canvas.pen.fillStyle = canvas.colour("--point");
  for (let index = 0; index < (points?.length ?? 0); index += 3) {
    const [x, y, z] = [0, 1, 2].map((axis) => focus[axis] + points[index + axis] / 100);
    if (Math.abs(across(x, y)) < subject[4] / 2 + 0.3) canvas.pen.fillRect(...view.place(x, y, z), 1.6, 1.6);
  }
  drawBoxes(canvas, scene, (shape, own) => own && profile(view, shape), false);
  if (held?.grips) drawGrips(canvas, view, held.shape);
}

// The whole track in the object's own axes, with its front to the right: from above, or from the side.
export function drawStack(canvas, { picture, stack, side }) {
  const { pen, width, height, colour } = canvas;
  const { points, boxes, size } = stack;
  const focus = [0, 0, 0, ...size, 0];
  const scale = Math.min(width / (size[0] + 2), (height - 10) / (size[1] + 1.6));
  const view = side ? fromTheSide(canvas, focus, 1.2) : { place: (x, y) => [width / 2 + x * scale, height / 2 + 6 - y * scale] };
  pen.globalAlpha = Math.max(1.5 / stack.frames, 0.25);
  for (const box of boxes) {
    pen.strokeStyle = colour(lookOf(picture, box).tint);
    trace(pen, side ? profile(view, box.shape) : footprint(view, box.shape).slice(0, 4));
    pen.closePath();
    pen.stroke();
  }
  pen.globalAlpha = 0.8;
  const dot = points?.length > 3 * FEW_POINTS ? 1.2 : 2;
  for (const low of [true, false]) {
    pen.fillStyle = colour(low ? "--ground" : "--point");
    for (let index = 0; index < (points?.length ?? 0); index += 3) {
      if (points[index + 2] < points.ground !== low) continue;
      pen.fillRect(...view.place(points[index] / 100, points[index + 1] / 100, points[index + 2] / 100), dot, dot);
    }
  }
}

// Boxes that agree lie on one another, so each kind has a stroke of its own, and the labels the broadest.
export function lookOf(picture, { source, action, twin, own }) {
  if (twin) return { tint: "--twin", dashes: [2, 3], weight: 1.2 };
  if (source === undefined) return { tint: action ? "--proposal" : "--text", dashes: [5, 5], weight: 1 };
  const tint = sourceColour(picture.sources, source);
  return { tint, dashes: [], weight: own && tint === "--label" ? 2.2 : 1 };
}

export const captionOf = ({ name, confidence }) => (typeof confidence === "number" ? `${name} ${confidence.toFixed(2)}` : name);

function fromTheSide({ width, height }, [x0, y0, z0, length, , tall, yaw], margin) {
  const scale = Math.min(width / (length + 2 * margin), height / (tall + margin));
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  const place = (x, y, z) => [width / 2 + ((x - x0) * cos + (y - y0) * sin) * scale, height / 2 + 6 - (z - z0) * scale];
  const locate = (u, v) => [x0 + ((u - width / 2) / scale) * cos, y0 + ((u - width / 2) / scale) * sin, z0 + (height / 2 + 6 - v) / scale];
  return { scale, yaw, axes: [0, 2], place, locate };
}

// A box's corners as seen from the side.
function profile(view, [x, y, z, length, breadth, tall, yaw]) {
  const [u, v] = view.place(x, y, z);
  const extent = Math.abs(length * Math.cos(yaw - view.yaw)) + Math.abs(breadth * Math.sin(yaw - view.yaw));
  return CORNERS.map(([a, b]) => [u + (a * extent * view.scale) / 2, v - (b * tall * view.scale) / 2]);
}

// Far enough to hold all of the finding's boxes: two objects that trade ids may be metres apart.
function reachOf({ focus, boxes }) {
  const ends = boxes.filter((box) => box.suspect && box.own).map(({ shape }) => Math.hypot(shape[0] - focus[0], shape[1] - focus[1]) + shape[3] / 2);
  return Math.min(Math.max(1.3 * focus[3], 3.5, ...ends), 22);
}

function fromAbove({ width, height }, [x0, y0], reach) {
  const scale = Math.min(width, height) / (2 * reach);
  const place = (x, y) => [width / 2 - (y - y0) * scale, height / 2 - (x - x0) * scale];
  return { scale, axes: [0, 1], place, locate: (u, v) => [x0 + (height / 2 - v) / scale, y0 + (width / 2 - u) / scale, 0] };
}

// The corners, then the middle of the front and the centre, which make the heading mark.
function footprint(view, [x, y, , length, width, , yaw]) {
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return [...CORNERS, [1, 0], [0.4, 0]].map(([a, b]) =>
    view.place(x + (a * length * cos - b * width * sin) / 2, y + (a * length * sin + b * width * cos) / 2),
  );
}

function drawCloud({ pen, width, height, colour }, view, points, focus, size) {
  for (const low of [true, false]) {
    pen.fillStyle = colour(low ? "--ground" : "--point");
    for (let index = 0; index < (points?.length ?? 0); index += 3) {
      if (points[index + 2] < points.ground !== low) continue;
      const [u, v] = view.place(focus[0] + points[index] / 100, focus[1] + points[index + 1] / 100);
      if (u >= 0 && u < width && v >= 0 && v < height) pen.fillRect(u - size / 2, v - size / 2, size, size);
    }
  }
}

export function trace(pen, corners) {
  pen.beginPath();
  corners.forEach((corner) => pen.lineTo(...corner));
}

function drawBoxes(canvas, { picture, frame, neighbours = [], held }, outline, named) {
  const { pen, colour } = canvas;
  const { boxes, proposals } = picture.frames[frame];
  const fixes = held?.moved ? [{ name: "your box", action: "change", shape: held.shape, own: true }] : proposals;
  const all = [...neighbours, ...boxes.toSorted((a, b) => a.twin - b.twin), ...fixes];
  const captions = [];
  for (const box of all) {
    const { own, suspect } = box;
    const { tint, dashes, weight } = lookOf(picture, box);
    const corners = outline(box.shape, own);
    if (!corners) continue;
    pen.strokeStyle = pen.fillStyle = colour(tint);
    pen.lineWidth = (own && named ? 1.75 : 1) * weight;
    pen.setLineDash(dashes);
    trace(pen, corners.slice(0, 4));
    pen.closePath();
    pen.globalAlpha = 0.13;
    if (suspect) pen.fill();
    pen.globalAlpha = own ? 1 : 0.65;
    pen.stroke();
    pen.setLineDash([]);
    const marks = box.action === "delete" ? [[corners[0], corners[2]], [corners[1], corners[3]]] : [corners.slice(4)];
    for (const mark of marks) {
      trace(pen, mark);
      pen.stroke();
    }
    pen.globalAlpha = 1;
    if (named && (own || tint === "--label")) captions.push({ text: captionOf(box), tint, own, corners });
  }
  drawCaptions(canvas, captions);
}

// The object's own captions stack up on its right. Those of its neighbours face away from it, where there is room.
function drawCaptions(canvas, captions) {
  const extent = (corners, axis) => corners.map((corner) => corner[axis]);
  const touch = (one, other) =>
    [0, 1].every((axis) => {
      const [a, b] = [extent(one, axis), extent(other, axis)];
      return Math.min(...a) <= Math.max(...b) && Math.min(...b) <= Math.max(...a);
    });
  const screen = [[0, 0], [canvas.width, canvas.height]];
  const taken = [];
  for (const { text, tint, own, corners } of captions.sort((a, b) => b.own - a.own)) {
    if (!touch(corners, screen)) continue;
    const width = canvas.pen.measureText(text).width;
    const beside = own ? captions.filter((other) => other.own && touch(other.corners, corners)).flatMap((other) => other.corners) : corners;
    const right = Math.max(...extent(beside, 0)) + 7;
    const outward = right < canvas.width / 2 ? Math.min(...extent(beside, 0)) - 7 - width : right;
    const u = clamp(own ? right : outward, 4, canvas.width - width - 4);
    let v = Math.min(...extent(beside, 1)) + 11;
    const clashes = () => taken.some((other) => Math.abs(other.v - v) < 15 && u < other.u + other.width && other.u < u + width);
    if (own) v = Math.max(v, 34);
    const lowest = own ? Infinity : v + 45; // a neighbour's caption must stay near its box
    while (clashes() && v < lowest) v += 1;
    if (clashes()) continue;
    taken.push({ u, v, width });
    canvas.pen.globalAlpha = own ? 1 : 0.7;
    write(canvas, text, u, v, tint);
    canvas.pen.globalAlpha = 1;
  }
}

function drawPath({ pen, colour }, view, places, tint, dotted) {
  const spots = places.filter(Boolean).map(([x, y]) => view.place(x, y));
  pen.strokeStyle = pen.fillStyle = colour(tint);
  pen.lineWidth = 1;
  trace(pen, spots);
  pen.stroke();
  if (dotted) spots.forEach(([u, v]) => pen.fillRect(u - 1.5, v - 1.5, 3, 3));
}

// An arrowhead. When the ego is out of sight, it sits at the edge, on the way there.
function drawEgo(canvas, view, ego, margin = 24) {
  if (!ego) return;
  const { pen, width, height, colour } = canvas;
  const [u, v] = view.place(...ego).map((at, axis) => at - [width, height][axis] / 2);
  const shrink = Math.min(1, (width / 2 - 20) / Math.abs(u), (height / 2 - margin) / Math.abs(v));
  const spot = [width / 2 + u * shrink, height / 2 + v * shrink];
  pen.save();
  pen.translate(...spot);
  pen.rotate(shrink < 1 ? Math.atan2(u, -v) : -ego[2]);
  pen.fillStyle = colour(shrink < 1 ? "--faint" : "--text");
  trace(pen, [[0, -7], [5, 6], [0, 3], [-5, 6]]);
  pen.fill();
  pen.restore();
  if (shrink < 1) write(canvas, "to ego", Math.min(Math.max(spot[0] - 16, 3), width - 38), spot[1] + 19, "--faint");
}

function drawScale(canvas, scale) {
  const metres = [20, 10, 5, 2, 1].find((length) => length * scale < canvas.width / 4) ?? 0.5;
  canvas.pen.fillStyle = canvas.colour("--faint");
  const left = canvas.width - 8 - metres * scale;
  canvas.pen.fillRect(left, 20, metres * scale, 2);
  write(canvas, `${metres} m`, left, 15, "--faint");
}

export function write({ pen, colour }, text, u, v, tint) {
  pen.lineJoin = "round";
  pen.lineWidth = 4;
  pen.strokeStyle = colour("--canvas");
  pen.strokeText(text, u, v);
  pen.fillStyle = colour(tint);
  pen.fillText(text, u, v);
}
