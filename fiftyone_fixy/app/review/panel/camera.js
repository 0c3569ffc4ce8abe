// Draws a camera's crop, with the boxes that the server projected onto it.
import { captionOf, lookOf, trace, write } from "./draw.js";

const FRONT_EDGES = [0, 4, 8, 9];

// A small crop has only the object's own boxes, and no captions.
export function drawCrop(canvas, { picture, crop, bare, small }) {
  if (!crop) return;
  const { pen, width, height, colour } = canvas;
  const { image, boxes, detections } = crop;
  const scale = Math.min(width / image.width, height / image.height);
  const [left, top] = [(width - scale * image.width) / 2, (height - scale * image.height) / 2];
  const place = ([u, v]) => [left + u * scale, top + v * scale];
  pen.drawImage(image, left, top, scale * image.width, scale * image.height);
  if (bare) return;

  pen.save();
  pen.beginPath();
  pen.rect(left, top, scale * image.width, scale * image.height);
  pen.clip();
  for (const { name, corners } of small ? [] : detections) {
    const [[u0, v0], [u1, v1]] = [place(corners), place(corners.slice(2))];
    pen.strokeStyle = colour("--path");
    pen.lineWidth = 1;
    pen.strokeRect(u0, v0, u1 - u0, v1 - v0);
    write(canvas, name, u0 + 2, v0 - 3, "--path");
  }
  const own = boxes.filter((box) => box.own);
  for (const box of [...(small ? [] : boxes.filter((other) => !other.own)), ...own]) {
    const { tint, dashes, weight } = lookOf(picture, box);
    pen.strokeStyle = colour(tint);
    pen.globalAlpha = box.own ? 1 : 0.45;
    pen.setLineDash(dashes);
    box.edges.forEach((edge, index) => {
      pen.lineWidth = (small ? 0.6 : 1) * Math.sqrt(weight) * (box.own && FRONT_EDGES.includes(index) ? 2 : 1.1);
      trace(pen, edge?.map(place) ?? []);
      pen.stroke();
    });
  }
  pen.restore();
  if (small) return;
  let u = 6;
  for (const box of own) {
    write(canvas, captionOf(box), u, height - 7, lookOf(picture, box).tint);
    u += pen.measureText(captionOf(box)).width + 10;
  }
}
