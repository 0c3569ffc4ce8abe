// The factors behind the score, each against what the model learned to be normal.
import { clamp, h, words } from "./shared.js";

const [WIDTH, HEIGHT] = [100, 20];
const number = (value) => Number(value.toPrecision(3)).toLocaleString("en-US", { maximumFractionDigits: 3 });

export function Factors({ factors }) {
  if (!factors.length) return null;
  const strongest = Math.max(...factors.map(({ contribution }) => Math.abs(contribution)), 1e-9);
  const heading = (text) => h("span", { className: "faint" }, text);
  return h(
    "div",
    { className: "factors", "data-fixy": "factors" },
    h("div", null, heading("factor"), heading(""), heading("among the usual"), h("span", { className: "faint scale" }, "fine ◂ ▸ mistake")),
    factors.map((factor) => h(Factor, { key: factor.name, ...factor, strongest })),
  );
}

function Factor({ name, value, unit, contribution, curve, strongest }) {
  const width = (50 * Math.abs(contribution)) / strongest;
  const bar = { width: `${width}%`, left: `${contribution < 0 ? 50 - width : 50}%` };
  return h(
    "div",
    null,
    h("span", { title: words(name) }, words(name)),
    h("span", { className: "value", title: unit }, value === null || (value === contribution && !unit) ? "–" : `${number(value)} ${unit}`),
    curve ? h(Curve, { ...curve, value, unit }) : h("span"),
    h("span", { className: "pull", title: contribution.toFixed(2) }, h("i", { className: contribution < 0 ? "against" : "for", style: bar })),
  );
}

function Curve({ x, y, value, unit }) {
  // The axis stretches to an outlying value, but leaves the curve a third of the room at least.
  const reach = 2 * (x.at(-1) - x[0]);
  const mark = clamp(value ?? x[0], x[0] - reach, x.at(-1) + reach);
  const [low, high] = [Math.min(x[0], mark), Math.max(x.at(-1), mark)];
  const across = (at) => 2 + ((WIDTH - 4) * (at - low)) / (high - low || 1);
  const peak = Math.max(...y) || 1;
  const outline = x.map((at, index) => `${across(at)},${HEIGHT * (1 - y[index] / peak)}`);
  return h(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" },
    h("title", null, `Learned from ${number(x[0])} to ${number(x.at(-1))} ${unit}`),
    h("polygon", { points: [`${across(x[0])},${HEIGHT}`, ...outline, `${across(x.at(-1))},${HEIGHT}`].join(" ") }),
    value !== null && h("line", { x1: across(mark), x2: across(mark), y1: 0, y2: HEIGHT }),
  );
}
