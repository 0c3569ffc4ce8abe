// The current finding: what is suspected and why, and its evidence frame by frame.
import { AdjustBar, nudges } from "./adjust.js";
import { Factors } from "./factors.js";
import { useKeys } from "./keys.js";
import { Button, clamp, classOf, frameSpan, h, saidBy, useEffect, useState, words } from "./shared.js";
import { Timeline } from "./timeline.js";
import { Strip, Views } from "./views.js";

const PLAY_STEP_MS = 120;

export function Detail({ session, row, theme, root, links }) {
  const loaded = session.pictures.get(row);
  const facts = [classOf(row), row.scene, frameSpan(row)];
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
      row.fixed && h("span", { className: "chip mended", "data-fixy": "fixed", title: "Its fix is in the labels" }, "fix applied"),
      row.outcome && h("span", { className: `chip ${row.outcome === "fixed" ? "mended" : "disputed"}`, "data-fixy": "outcome", title: "In the redelivery" }, words(row.outcome)),
      loaded?.picture?.adjusted && loaded.picture.adjustable && !row.fixed && h("span", { className: "chip mended", "data-fixy": "adjusted" }, "adjusted"),
      links,
      "score" in row && h("span", { className: "score", title: "Score: the chance that it is a mistake" }, row.score.toFixed(2)),
    ),
    h("p", { className: "reason", "data-fixy": "reason" }, row.reason),
    row.whole && !row.fixed && h("p", { className: "said" }, "A fault of a whole drive ends its audit. Dismiss it, or apply its fix and find mistakes again."),
    row.said.length > 0 && h("p", { className: "said", "data-fixy": "said" }, row.said.map(saidBy).join("; ")),
    loaded?.picture ? h(Evidence, { session, row, theme, root, ...loaded }) : h("div", { className: "empty" }, waiting),
  );
}

function Evidence({ session, row, theme, root, picture, sensors, track, oldTrack }) {
  // By its time, since a fix that is adjusted may come back with more frames.
  const [time, setTime] = useState(picture.frames[picture.opening_frame].time_s);
  const found = picture.frames.findIndex(({ time_s }) => time_s === time);
  const frame = found < 0 ? picture.key_frame : found;
  const setFrame = (position) => setTime(picture.frames[position].time_s);
  const [wantsToAdjust, setAdjusting] = useState(false);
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
  const { subject } = picture.frames[frame];
  const drafted = session.draft.shapeOf(row, time);
  const change = (edit, waitMs) => {
    setPlaying(false);
    session.draft.change(row, time, subject, edit, waitMs);
  };
  const hand = picture.adjustable && !row.fixed ? { shape: drafted ?? subject, moved: Boolean(drafted), change } : null;
  const adjusting = Boolean(hand) && wantsToAdjust;
  const nudging = nudges(change);
  if (hand) keys.a = () => setAdjusting(!adjusting);
  useKeys(root, { ...keys, ...(adjusting && nudging) }, ["ArrowLeft", "ArrowRight", ...Object.keys(nudging).filter((key) => key !== "x")]);

  useEffect(() => {
    if (frame !== picture.opening_frame) session.pictures.loadFrames(row, frame);
  }, [frame, sensors, sensors.size, session.pictures.attempt]);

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
      ? h(Views, { picture, frame, sensed: sensors.get(frame), track: track ?? oldTrack, theme, bare, hand, adjusting })
      : h("div", { className: "empty" }, "This finding has no 3D box. Open it to see the sample."),
    frames > 1 && picture.has_camera && !adjusting && h(Strip, { picture, frame, strip: (track ?? oldTrack)?.strip, theme, bare, onStep: go }),
    (frames > 1 || hand) &&
      h(
        "div",
        { className: "player" },
        hand && h(Button, { name: "adjust", shortcut: "A", "aria-pressed": adjusting, title: "Put the box right in one frame, and the whole track follows", onClick: keys.a }, "Adjust"),
        h(Button, { name: "back", title: "Previous frame", onClick: keys.ArrowLeft }, "←"),
        h(Button, { name: "forward", title: "Next frame", onClick: keys.ArrowRight }, "→"),
        h(Button, { name: "play", shortcut: "P", onClick: keys.p }, playing ? "Pause" : "Play"),
        h(Button, { name: "key-frame", shortcut: "K", onClick: keys.k, disabled: frame === picture.key_frame }, "Key frame"),
        picture.has_camera && h(Button, { name: "boxes", shortcut: "B", onClick: keys.b }, bare ? "Show boxes" : "Hide boxes"),
        h("span", { "data-fixy": "frame" }, `frame ${shown.number}`),
        h("span", { className: "faint" }, frame === picture.key_frame ? "" : `${shown.time_s > 0 ? "+" : ""}${shown.time_s.toFixed(1)} s`),
      ),
    h(Timeline, { picture, frame, onStep: go }),
    adjusting
      ? h(AdjustBar, { shape: hand.shape, change, onReset: picture.adjusted ? () => session.unadjust(row, time, true) : undefined })
      : h(Factors, { factors: picture.factors }),
  );
}
