// Fetches each finding's boxes, points and crops ahead of need, and keeps the latest few.
import { address } from "./server.js";

const KEPT = 12;
const FRAMES_A_REQUEST = 6;

const bytesOf = (base64) => {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
};

// Points arrive as little-endian int16 x, y, z in centimetres from the focus.
const decodePoints = (cloud) => cloud && Object.assign(new Int16Array(bytesOf(cloud.xyz).buffer), { ground: cloud.ground });
const decodeCrop = async (crop) => crop && { ...crop, jpeg: null, image: await createImageBitmap(new Blob([bytesOf(crop.jpeg)])) };
const decodeFrame = async (frame) => ({ ...frame, points: decodePoints(frame.points), crop: await decodeCrop(frame.crop) });
const decodePicture = async ({ sensed, ...picture }) =>
  picture.problem ? picture : { picture, sensors: new Map([[picture.opening_frame, await decodeFrame(sensed)]]) };

export class Pictures {
  attempt = 0; // counts the times that failures were forgotten
  #entries = new Map();

  constructor(ask, onChange) {
    this.ask = ask;
    this.onChange = onChange;
  }

  // {picture, sensors, track}, or {problem} and whether the request `failed`, or nothing while it loads.
  get(row) {
    return this.#entries.get(row.id)?.value;
  }

  forgetFailures() {
    for (const [id, { value }] of this.#entries) if (value?.failed) this.#entries.delete(id);
    this.attempt++;
    this.onChange();
  }

  async load(rows) {
    const wanted = rows.filter((row) => !this.#entries.has(row.id));
    for (const row of rows) {
      const entry = this.#entries.get(row.id) ?? {};
      this.#entries.delete(row.id); // so that the oldest come first
      this.#entries.set(row.id, entry);
    }
    for (const id of [...this.#entries.keys()].slice(0, -KEPT)) this.#entries.delete(id);
    if (wanted.length) {
      const entries = wanted.map((row) => this.#entries.get(row.id));
      const loading = this.#fetch(wanted, entries);
      for (const entry of entries) entry.loading = loading;
    }
    await Promise.all(rows.map((row) => this.#entries.get(row.id)?.loading));
  }

  // Takes a picture that came with a change to the fix. The old strip stays in sight until the new one is there.
  async replace(row, picture) {
    const before = this.get(row);
    this.#entries.set(row.id, { value: { ...(await decodePicture(picture)), oldTrack: before?.track ?? before?.oldTrack } });
    this.onChange();
  }

  // The strip of crops, and the points of the whole track.
  async loadTrack(row) {
    const value = this.get(row);
    if (!value?.picture?.is_3d || value.track !== undefined) return;
    value.track = null;
    value.track = await this.ask("whole_track", { finding: address(row) }).then(
      async ({ strip, stack }) => ({ strip: await Promise.all(strip.map(decodeCrop)), stack: stack && { ...stack, points: decodePoints(stack.points) } }),
      () => undefined,
    );
    this.onChange();
  }

  // The points and crops of this frame and of those beside it.
  async loadFrames(row, frame) {
    const value = this.get(row);
    if (!value?.picture?.is_3d || value.busy) return;
    const missing = value.picture.frames.map((_, index) => index).filter((index) => !value.sensors.has(index));
    const frames = missing.sort((a, b) => Math.abs(a - frame) - Math.abs(b - frame)).slice(0, FRAMES_A_REQUEST);
    if (!frames.length || Math.abs(frames[0] - frame) > FRAMES_A_REQUEST / 2) return;
    value.busy = true;
    const reply = await this.ask("sensors", { finding: address(row), frames }).catch(() => ({ frames: [] }));
    (await Promise.all(reply.frames.map(decodeFrame))).forEach((sensed, position) => value.sensors.set(frames[position], sensed));
    value.busy = false;
    this.onChange();
  }

  async #fetch(rows, entries) {
    try {
      const { pictures } = await this.ask("pictures", { findings: rows.map(address) });
      for (const [index, picture] of pictures.entries()) entries[index].value = await decodePicture(picture);
    } catch (error) {
      for (const entry of entries) entry.value = { problem: error.message, failed: true };
    }
    this.onChange();
  }
}
