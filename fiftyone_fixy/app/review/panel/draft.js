// The box as the auditor has moved it, until the server has fitted the track to it.
const SETTLE_MS = 250; // nudges that follow one another are one adjustment
const UNMOVED = 1e-4;

export class Draft {
  #held = null; // {row, time, base, shape}, in the frame at that time, and `sent` once it is on its way
  #timer;

  // `save(row, params)` stores an adjustment, and resolves once its picture is in place.
  constructor(save, onChange) {
    this.save = save;
    this.onChange = onChange;
  }

  shapeOf(row, time) {
    return this.#held?.row.id === row.id && this.#held.time === time ? this.#held.shape : null;
  }

  // `base` is the box that the server knows. With no `waitMs`, as during a drag, it is only shown.
  change(row, time, base, edit, waitMs = SETTLE_MS) {
    if (!this.shapeOf(row, time)) this.send();
    const held = this.shapeOf(row, time) ? this.#held : { base, shape: base };
    clearTimeout(this.#timer);
    this.#held = { row, time, base: held.sent ? held.shape : held.base, shape: edit(held.shape) };
    if (waitMs !== null) this.#timer = setTimeout(this.send, waitMs);
    this.onChange();
  }

  // Only what was touched counts as the auditor's word. The rest is left to the fit.
  send = () => {
    const held = this.#held;
    clearTimeout(this.#timer);
    if (!held || held.sent) return;
    held.sent = true;
    const { row, time, base, shape } = held;
    const touched = shape.map((value, index) => Math.abs(value - base[index]) > UNMOVED);
    const saved = touched.includes(true) ? this.save(row, { time_s: time, shape, touched }) : Promise.resolve();
    saved.then(() => {
      if (this.#held === held) this.#held = null;
      this.onChange();
    });
  };
}
