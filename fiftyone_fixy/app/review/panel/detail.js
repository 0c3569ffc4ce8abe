// The current finding: what is suspected and why, and its evidence frame by frame.
import { Factors } from "./factors.js";
import { useKeys } from "./keys.js";
import { Button, clamp, h, useEffect, useState, words } from "./shared.js";
import { Timeline } from "./timeline.js";
import { Views } from "./views.js";

const PLAY_STEP_MS = 120;

export function Detail({ session, row, theme, root }) {
  const loaded = session.pictures.get(row);
  const [first, last] = row.frames;
  const facts = [row.label, row.scene, first === last ? `frame ${first}` : `frames ${first}–${last}`];
  return h(
    "div",
    { className: "detail", "data-fixy": "detail", "data-id": row.id, "data-ready": Boolean(loaded) },
    h(
      "div",
      { className: "heading" },
      h("h2", null, words(row.kind)),
      h("span", { className: "facts", "data-fixy": "facts" }, facts.filter(Boolean).join(" · ")),
      row.verdict !== "unreviewed" && h("span", { className: `chip ${row.verdict}`, title: row.auditors.join(", ") }, row.verdict),
      h("span", { className: "score", title: "Score" }, row.score.toFixed(2)),
    ),
    h("p", { className: "reason", "data-fixy": "reason" }, row.reason),
    loaded?.picture ? h(Evidence, { session, row, theme, root, ...loaded }) : h("div", { className: "empty" }, loaded?.problem ?? "Loading…"),
  );
}

function Evidence({ session, row, theme, root, picture, points }) {
  const [frame, setFrame] = useState(picture.key_frame);
  const [playing, setPlaying] = useState(false);
  const frames = picture.frames.length;
  const go = (next) => {
    setPlaying(false);
    setFrame(clamp(next, 0, frames - 1));
  };
  const keys = {
    ArrowLeft: () => go(frame - 1),
    ArrowRight: () => go(frame + 1),
    k: () => go(picture.key_frame),
    p: () => setPlaying(!playing),
  };
  useKeys(root, keys, ["ArrowLeft", "ArrowRight"]);

  useEffect(() => {
    if (frame !== picture.key_frame) session.pictures.loadPoints(row, frame);
  }, [frame, points.size]);

  const waiting = picture.is_3d && !points.has(frame);
  useEffect(() => {
    if (!playing || waiting) return;
    const timer = setTimeout(() => setFrame((frame + 1) % frames), PLAY_STEP_MS);
    return () => clearTimeout(timer);
  }, [playing, frame, waiting]);

  const shown = picture.frames[frame];
  const note = waiting ? "loading points…" : picture.is_3d && !points.get(frame) && "no lidar";
  return h(
    "div",
    { className: "evidence" },
    picture.is_3d
      ? h(Views, { picture, frame, points: points.get(frame), theme, note })
      : h("div", { className: "empty" }, "This finding has no 3D box. Open it to see the sample."),
    frames > 1 &&
      h(
        "div",
        { className: "player" },
        h(Button, { name: "back", title: "Previous frame", onClick: keys.ArrowLeft }, "←"),
        h(Button, { name: "forward", title: "Next frame", onClick: keys.ArrowRight }, "→"),
        h(Button, { name: "play", shortcut: "P", onClick: keys.p }, playing ? "Pause" : "Play"),
        h(Button, { name: "key-frame", shortcut: "K", onClick: keys.k, disabled: frame === picture.key_frame }, "Key frame"),
        h("span", { "data-fixy": "frame" }, `frame ${shown.number}`),
        h("span", { className: "faint" }, frame === picture.key_frame ? "" : `${shown.time_s > 0 ? "+" : ""}${shown.time_s.toFixed(1)} s`),
      ),
    h(Timeline, { picture, frame, onStep: go }),
    h(Factors, { factors: picture.factors }),
  );
}
