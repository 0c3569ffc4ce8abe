// What every part of the panel uses. All text reaches the page through React, so it stays text.
export const { createElement: h, useEffect, useLayoutEffect, useMemo, useRef, useState, useSyncExternalStore } = window.React;

export const words = (name) => name.replaceAll("_", " ");
export const count = (number) => number.toLocaleString("en-US");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const frameSpan = ({ frames: [first, last] }) => (first === last ? `frame ${first}` : `frames ${first}–${last}`);
export const classOf = (row) => (row.whole ? "" : row.label);
export const headingOf = (row) => [words(row.kind), classOf(row)].filter(Boolean).join(" · ");
export const describe = (row) => `${words(row.kind)} (${[classOf(row), row.scene, frameSpan(row)].filter(Boolean).join(", ")})`;
export const saidBy = ({ auditor, status, note, label }) => `${auditor} ${status} it${label ? ` as ${label}` : ""}${note ? ` (“${note}”)` : ""}`;
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const PATIENCE_MS = 120_000;
export async function until(condition) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await pause(40)) {
    if (await condition()) return true;
  }
  return false;
}

// The colours are in panel.css. The labels are source 0 where a run has any.
export const sourceColour = (sources, source) =>
  sources[source].human ? "--label" : `--prediction-${(source - sources.filter((s) => s.human).length) % 3}`;

export function Button({ name, shortcut, children, ...props }) {
  return h(
    "button",
    { type: "button", "data-fixy": name, "aria-keyshortcuts": shortcut, ...props },
    children,
    shortcut && h("kbd", { "aria-hidden": true }, shortcut),
  );
}

// It gives up the focus on Enter or Escape, so that the next key is a shortcut again.
export function TextBox({ name, label, onChange, ...props }) {
  const leave = (event) => {
    event.stopPropagation(); // or the App would take the key too
    if (["Enter", "Escape"].includes(event.key)) event.target.blur();
  };
  const change = ({ target }) => onChange(target.value);
  return h("input", { type: "text", "data-fixy": name, "aria-label": label, title: label, onKeyDown: leave, onChange: change, ...props });
}

// `options` are [value, text] pairs. It gives up the focus, so that the next key is a shortcut again.
export function Select({ name, label, value, options, onChange }) {
  const change = ({ target }) => {
    onChange(options[target.selectedIndex][0]);
    target.blur();
  };
  const position = options.findIndex(([option]) => option === value);
  return h(
    "select",
    { "data-fixy": name, "aria-label": label, title: label, value: position, onChange: change },
    options.map(([, text], index) => h("option", { key: index, value: index }, text)),
  );
}
