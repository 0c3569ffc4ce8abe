// The spot check: its decision so far, and the next object of the random draw, with no sign of its score.
import { Detail } from "./detail.js";
import { useKeys } from "./keys.js";
import { address } from "./server.js";
import { Button, TextBox, h, useEffect, useRef, useState } from "./shared.js";

export function SpotCheck({ session, state, navigation, theme, root }) {
  const [{ decision, rows, left_open: leftOpen, mode = "decide" }, setCheck] = useState({});
  const [note, setNote] = useState("");
  const [busy, setBusy] = useState(false);
  const sending = useRef(false); // a second key can come before the next render
  const row = rows?.[0];

  async function send(action, params) {
    if (sending.current) return;
    sending.current = true;
    setBusy(true);
    try {
      await session.saved();
      const seen = action === "spot_judge" && { seen: session.seenOf(row) };
      setCheck({ mode: params?.mode ?? mode, ...(await session.ask(action, { mode, ...params, ...seen })) });
      setNote("");
      session.set({ problem: null });
    } catch (error) {
      session.fail(error);
      // Another window may have changed the labels, or started another spot check.
      await session.ask("spot_check", { mode }).then((check) => setCheck({ mode, ...check }), () => {});
    }
    sending.current = false;
    setBusy(false);
  }

  useEffect(() => void send("spot_check"), [state.auditor]);
  // After a redelivery or a new run. The object on show stays while it is still part of the spot check.
  useEffect(() => {
    if (!rows || sending.current) return;
    let wanted = true;
    session.ask("spot_check", { mode, first: row?.id }).then((check) => wanted && !sending.current && setCheck({ mode, ...check }), () => {});
    return () => (wanted = false);
  }, [state.pulse]);
  const { pictures } = session;
  useEffect(() => {
    if (row) pictures.load([row]).then(() => pictures.loadTrack(row)).then(() => pictures.load(rows));
  }, [row?.id, pictures, pictures.attempt]);

  const loaded = row && !busy && pictures.get(row);
  const allowed = { confirmed: loaded?.picture, dismissed: loaded?.picture && !row.changed, skipped: loaded && !loaded.failed };
  const judge = (status) => () => allowed[status] && send("spot_judge", { finding: address(row), status, note });
  const actions = {
    c: judge("confirmed"),
    d: judge("dismissed"),
    s: judge("skipped"),
    n: () => root.current.querySelector('[data-fixy="note"]').focus(),
    u: () => (loaded?.picture?.adjusted ? session.unadjust(row, null) : send("spot_undo")),
    g: () => row && navigation.showTrack(row),
  };
  useKeys(root, decision ? actions : {});
  const button = (name, key, text, enabled, title) =>
    h(Button, { name, className: name, shortcut: key.toUpperCase(), onClick: actions[key], disabled: !enabled, title }, text);
  const switchTo = (next, text) => h(Button, { name: next, disabled: busy, onClick: () => send("spot_check", { mode: next }) }, text);
  const start = h(Start, { busy, again: Boolean(decision), onStart: (params) => send("spot_start", { ...params, mode: "decide" }) });

  if (!rows) return h("div", { className: "empty" }, busy ? "Loading…" : switchTo("decide", "Try again"));
  if (!decision) {
    return h("div", { className: "empty" }, h("p", null, "Judge a random sample of objects, to accept or reject the delivery with 95% confidence."), start);
  }
  const links = h("span", { className: "links" }, button("track", "g", "Track", true, "Show the whole track in the grid"));
  return h(
    "div",
    { className: "spot-check", "data-fixy": "spot-check", "aria-busy": busy },
    h(Standing, { decision, brief: Boolean(row) }, leftOpen > 0 && (mode === "revisit" ? switchTo("decide", "Back to the draw") : switchTo("revisit", `Revisit ${leftOpen}`))),
    row?.changed && h("div", { className: "notice" }, "Its labels have changed since the draw. If that mended a mistake, it was faulty. Otherwise skip it."),
    row
      ? h(Detail, { key: row.id, session, row, theme, root, links })
      : h("div", { className: "empty" }, mode !== "go_on" && decision.outcome !== "undecided" && !decision.exact && switchTo("go_on", "Judge more, to narrow the interval"), start),
    h(
      "div",
      { className: "actions" },
      button("confirm", "c", "Faulty", allowed.confirmed),
      button("dismiss", "d", "Sound", allowed.dismissed),
      button("skip", "s", "Skip", allowed.skipped, "Leave it open, which counts against either decision"),
      button("undo", "u", "Undo", !busy, "Take back your latest adjustment or verdict"),
      h(TextBox, { name: "note", label: "A note to go with the verdict", placeholder: "Note (N)", value: note, disabled: !row, onChange: setNote }),
    ),
  );
}

// The interval on a scale whose first quarter is acceptable. While judging, the small print is folded away.
function Standing({ decision: { outcome, title, lines, threshold, low, high }, brief, children }) {
  const end = Math.min(4 * threshold, 1);
  const place = (share) => `${100 * Math.min(share / end, 1)}%`;
  const [result, ...smallPrint] = lines;
  return h(
    "div",
    { className: `standing ${outcome}`, "data-fixy": "decision" },
    h("div", { className: "heading" }, h("strong", null, title), children),
    h("div", { className: "interval" }, h("i", { style: { left: place(low), right: `calc(100% - ${place(high)})` } }), h("b", { style: { left: place(threshold) }, title: "The threshold" })),
    h("details", { open: !brief }, h("summary", null, result), smallPrint.map((line) => h("p", { key: line }, line))),
  );
}

function Start({ busy, again, onStart }) {
  const [percent, setPercent] = useState("5");
  const share = Number(percent.replace(",", ".").replace(/%\s*$/, "")) / 100;
  const valid = share > 0 && share < 1;
  return h(
    "div",
    { className: "start" },
    "Accept up to",
    h(TextBox, { name: "threshold", label: "The threshold, in percent", value: percent, onChange: setPercent }),
    "% faulty",
    h(
      Button,
      { name: "start", className: again ? "" : "confirm", disabled: busy || !valid, title: again ? "This one is kept, and the report names both" : null, onClick: () => onStart({ threshold: share, again }) },
      again ? "Start another spot check" : "Start a spot check",
    ),
    !valid && h("span", { role: "alert" }, "Give a percentage above 0 and below 100."),
  );
}
