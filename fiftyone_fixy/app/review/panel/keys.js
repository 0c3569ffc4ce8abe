// Keyboard shortcuts. They take precedence over the App's, but only while the panel is in plain sight.
import { useEffect, useRef } from "./shared.js";

const { __fos__: app, recoil } = window;
const TYPING = "input:not([type=checkbox]), textarea, select, [contenteditable=true], [role=menu], [role=listbox]";

// False when the modal, a form or another tab covers the panel.
function inSight(panel) {
  const { left, top, width, height } = panel.getBoundingClientRect();
  return width > 0 && panel.contains(document.elementFromPoint(left + width / 2, top + height / 2));
}

// `actions` maps a key to its function. With Shift it is "Shift+key".
// Only the keys in `repeating` act again while held down.
export function useKeys(panel, actions, repeating = []) {
  const latest = useRef();
  // The App's annotation mode uses the same letters, and a key meant for a box must not give a verdict.
  const [inModal, mode] = [recoil.useRecoilValue(app.isModalActive), app.useModalMode()];
  latest.current = inModal && mode === app.ANNOTATE ? {} : actions;
  useEffect(() => {
    const handle = (event) => {
      const key = (event.shiftKey ? "Shift+" : "") + (event.key?.length === 1 ? event.key.toLowerCase() : event.key);
      const action = latest.current[key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.target.closest?.(TYPING) || !panel.current || !inSight(panel.current)) return;
      event.preventDefault();
      event.stopImmediatePropagation();
      if (!event.repeat || repeating.includes(key)) action();
    };
    window.addEventListener("keydown", handle, true);
    return () => window.removeEventListener("keydown", handle, true);
  }, []);
}
