// The current finding: what is suspected and why, and its evidence frame by frame.
import { Factors } from "./factors.js";
import { useKeys } from "./keys.js";
import { Button, clamp, frameSpan, h, saidBy, useEffect, useState, words } from "./shared.js";
import { Timeline } from "./timeline.js";
import { Strip, Views } from "./views.js";

const PLAY_STEP_MS = 120;

export function Detail({ session, row, theme, root, links }) {
  const loaded = session.pictures.get(row);
  const facts = [row.label, row.scene, frameSpan(row)];
  const waiting = loaded?.failed ? `${loaded.problem} Trying again…` : (loaded?.problem ?? "Loading…");
  return h(
    "div",
    { className: "detail", "data-fixy": "detail", "data-id": row.id, "data-ready": Boolean(loaded && !loaded.failed) },
    h(
      "div",
      { className: "heading" },
      h("h2", null, words(row.kind)),
      h("span", { className: "facts", "data-fixy": "facts" }, facts.filter(Boolean).join(" · ")),
      row.verdict !== "unreviewed" && h("span", { className: `chip ${row.verdict}` }, row.verdict),
      row.fixed && h("span", { className: "chip fixed", "data-fixy": "fixed", title: "Its fix is in the labels" }, "fixed"),
      links,
      "score" in row && h("span", { className: "score", title: "Score: the chance that it is a mistake" }, row.score.toFixed(2)),
    ),
    h("p", { className: "reason", "data-fixy": "reason" }, row.reason),
    row.said.length > 0 && h("p", { className: "said", "data-fixy": "said" }, row.said.map(saidBy).join("; ")),
    loaded?.picture ? h(Evidence, { session, row, theme, root, ...loaded }) : h("div", { className: "empty" }, waiting),
  );
}

function Evidence({ session, row, theme, root, picture, sensors, track }) {
  const [frame, setFrame] = useState(picture.key_frame);
  const [playing, setPlaying] = useState(false);
  const [bare, setBare] = useState(false); // the camera without boxes
  const frames = picture.frames.length;
  const go = (next) => {
    setPlaying(false);
    setFrame(clamp(next, 0, frames - 1));
  };
  const keys = {
    ArrowLeft: () => go(frame - 1),
    ArrowRight: () => go(frame + 1),
    k: () => go(picture.key_frame),
    b: () => setBare(!bare),
    p: () => setPlaying(!playing),
  };
  useKeys(root, keys, ["ArrowLeft", "ArrowRight"]);

  useEffect(() => {
    if (frame !== picture.key_frame) session.pictures.loadFrames(row, frame);
  }, [frame, sensors.size, session.pictures.attempt]);

  const waiting = picture.is_3d && !sensors.has(frame);
  useEffect(() => {
    if (!playing || waiting) return;
    const timer = setTimeout(() => setFrame((frame + 1) % frames), PLAY_STEP_MS);
    return () => clearTimeout(timer);
  }, [playing, frame, waiting]);

  const shown = picture.frames[frame];
  return h(
    "div",
    { className: "evidence" },
    picture.is_3d
      ? h(Views, { picture, frame, sensed: sensors.get(frame), track, theme, bare })
      : h("div", { className: "empty" }, "This finding has no 3D box. Open it to see the sample."),
    frames > 1 && picture.has_camera && h(Strip, { picture, frame, strip: track?.strip, theme, bare, onStep: go }),
    frames > 1 &&
      h(
        "div",
        { className: "player" },
        h(Button, { name: "back", title: "Previous frame", onClick: keys.ArrowLeft }, "←"),
        h(Button, { name: "forward", title: "Next frame", onClick: keys.ArrowRight }, "→"),
        h(Button, { name: "play", shortcut: "P", onClick: keys.p }, playing ? "Pause" : "Play"),
        h(Button, { name: "key-frame", shortcut: "K", onClick: keys.k, disabled: frame === picture.key_frame }, "Key frame"),
        picture.has_camera && h(Button, { name: "boxes", shortcut: "B", onClick: keys.b }, bare ? "Show boxes" : "Hide boxes"),
        h("span", { "data-fixy": "frame" }, `frame ${shown.number}`),
        h("span", { className: "faint" }, frame === picture.key_frame ? "" : `${shown.time_s > 0 ? "+" : ""}${shown.time_s.toFixed(1)} s`),
      ),
    h(Timeline, { picture, frame, onStep: go }),
    h(Factors, { factors: picture.factors }),
  );
}
