// Fetches each finding's boxes and points ahead of need, and keeps the latest few.
import { address } from "./server.js";

const KEPT = 12;
const FRAMES_A_REQUEST = 8;

// Points arrive as base64 of little-endian int16 x, y, z in centimetres from the frame's focus.
function decode(cloud) {
  if (!cloud) return null;
  const text = atob(cloud.xyz);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return Object.assign(new Int16Array(bytes.buffer), { ground: cloud.ground });
}

export class Pictures {
  #entries = new Map();

  constructor(ask, onChange) {
    this.ask = ask;
    this.onChange = onChange;
  }

  // {picture, points} or {problem}, or nothing while it loads.
  get(row) {
    return this.#entries.get(row.id)?.value;
  }

  async load(rows) {
    const wanted = rows.filter((row) => !this.#entries.has(row.id));
    for (const row of rows) {
      const entry = this.#entries.get(row.id) ?? {};
      this.#entries.delete(row.id); // so that the oldest come first
      this.#entries.set(row.id, entry);
    }
    for (const id of [...this.#entries.keys()].slice(0, -KEPT)) this.#entries.delete(id);
    if (!wanted.length) return;
    const entries = wanted.map((row) => this.#entries.get(row.id));
    try {
      const { pictures } = await this.ask("pictures", { findings: wanted.map(address) });
      pictures.forEach((picture, index) => {
        entries[index].value = picture.problem
          ? picture
          : { picture, points: new Map([[picture.key_frame, decode(picture.points)]]) };
      });
    } catch (error) {
      for (const entry of entries) entry.value = { problem: error.message };
    }
    this.onChange();
  }

  // Fetches the points of this frame and of those beside it.
  async loadPoints(row, frame) {
    const value = this.get(row);
    if (!value?.picture?.is_3d || value.busy) return;
    const missing = value.picture.frames.map((_, index) => index).filter((index) => !value.points.has(index));
    const frames = missing.sort((a, b) => Math.abs(a - frame) - Math.abs(b - frame)).slice(0, FRAMES_A_REQUEST);
    if (!frames.length || Math.abs(frames[0] - frame) > FRAMES_A_REQUEST / 2) return;
    value.busy = true;
    const { points } = await this.ask("points", { finding: address(row), frames }).catch(() => ({ points: [] }));
    frames.forEach((index, position) => value.points.set(index, decode(points[position])));
    value.busy = false;
    this.onChange();
  }
}
