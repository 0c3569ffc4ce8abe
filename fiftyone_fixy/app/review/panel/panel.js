// The panel: a toolbar, then the queue beside the current finding, or the breakdown.
import { Breakdown } from "./breakdown.js";
import { Detail } from "./detail.js";
import { useKeys } from "./keys.js";
import { useNavigation } from "./navigation.js";
import { Filters, Queue } from "./queue.js";
import { sessionOf } from "./session.js";
import { Button, Select, TextBox, h, useEffect, useRef, useState, useSyncExternalStore, words } from "./shared.js";
import { SpotCheck } from "./spot_check.js";
import { Toolbar } from "./toolbar.js";

const { __fos__: app, __foo__: operators, __fosp__: spaces, recoil } = window;

const POLL_MS = 5000;

export default function Panel() {
  const dataset = recoil.useRecoilValue(app.datasetName);
  return h(Review, { key: dataset, session: sessionOf(dataset) });
}

function Review({ session }) {
  const state = useSyncExternalStore(session.subscribe, () => session.state);
  const theme = window.__mui__.useColorScheme().mode === "light" ? "light" : "dark";
  const inModal = spaces.usePanelContext().scope === "modal";
  const [tab, setTab] = useState("queue");
  const navigation = useNavigation(session);
  const root = useRef();

  // The App bumps this when an operator reloads the dataset, as a new run does.
  const refreshes = recoil.useRecoilValue(app.refresher);
  const [panelState, setPanelState] = spaces.usePanelState();
  const workspaceKey = panelState?.key;
  useEffect(() => {
    if (workspaceKey && workspaceKey !== session.workspaceKey) session.chooseRun(workspaceKey);
    else if (session.refreshes !== refreshes || !inModal) session.reload();
    Object.assign(session, { refreshes, workspaceKey: workspaceKey ?? session.workspaceKey });
  }, [refreshes, workspaceKey]);

  // Forms learn the panel's run from its state.
  useEffect(() => {
    const { key } = session.state;
    if (inModal || !key || key === workspaceKey) return;
    session.workspaceKey = key;
    setPanelState((old) => ({ ...old, key }));
  }, [state.key]);

  useEffect(() => {
    const poll = () => document.hidden || session.poll();
    const [timer, stop] = [setInterval(poll, POLL_MS), new AbortController()];
    for (const type of ["focus", "online"]) window.addEventListener(type, poll, { signal: stop.signal });
    return () => {
      clearInterval(timer);
      stop.abort();
    };
  }, []);

  const body =
    tab === "queue"
      ? h(Work, { session, state, navigation, theme, root, inModal })
      : tab === "spot-check"
        ? h(SpotCheck, { key: state.key, session, state, navigation, theme, root })
        : h(Breakdown, { session, state, onPick: () => setTab("queue") });
  return h(
    "div",
    { className: `fixy-review ${theme}`, ref: root, "data-fixy": inModal ? "modal-panel" : "panel", "data-saving": state.saving },
    state.key && h(Toolbar, { session, state, navigation, tab, setTab }),
    state.problem &&
      h(
        "div",
        { className: "problem", role: "alert", "data-fixy": "problem" },
        h("span", null, state.problem.text),
        state.problem.row && h(Button, { name: "show", onClick: () => session.select(state.problem.row) }, "Show"),
        h(Button, { onClick: () => session.set({ problem: null }) }, "Close"),
      ),
    state.key ? body : h(NoRun, { session, state }),
  );
}

function Work({ session, state, navigation, theme, root, inModal }) {
  const row = session.current;
  const [draft, setDraft] = useState({}); // the remarks for one finding's verdict
  const { note = "", label = null } = draft.id === row?.id ? draft : {};
  const remark = (changes) => setDraft({ id: row.id, note, label, ...changes });
  const picture = row && session.pictures.get(row)?.picture;
  const canApply = picture?.fixable && (row.has_fix || label) && !row.applied && session.canDecide("confirmed");
  const changeLabels = (revert) => session.changeLabels(revert, { note, label }).then((done) => done && navigation.refresh());
  const actions = {
    f: () => canApply && changeLabels(false),
    r: () => row?.applied && changeLabels(true),
    c: () => session.decide("confirmed", { note, label }),
    d: () => session.decide("dismissed", { note }),
    s: () => session.decide("skipped", { note }),
    n: () => root.current.querySelector('[data-fixy="note"]').focus(),
    u: () => session.undo(),
    o: () => row && navigation.open(row),
    g: () => row && navigation.showTrack(row),
    ArrowDown: () => session.move(1),
    ArrowUp: () => session.move(-1),
  };
  useKeys(root, actions, ["ArrowDown", "ArrowUp"]);
  const button = (name, key, text, props) =>
    h(Button, { name, className: name, shortcut: key.toUpperCase(), onClick: actions[key], disabled: !row, ...props }, text);
  const verdict = (name, status, text, title) => button(name, name[0], text, { disabled: !session.canDecide(status), title });
  const classes = [[null, "class…"], ...(picture?.classes ?? []).map((name) => [name, name])];
  const links = h(
    "span",
    { className: "links" },
    button("open", "o", "Open", { title: "Open the key frame in the viewer, with the box selected" }),
    button("track", "g", "Track", { title: "Show the whole track in the grid" }),
  );
  const last = state.history.at(-1);
  return h(
    "div",
    { className: `work ${inModal ? "in-modal" : ""}` },
    inModal && h(FollowViewer, { session, navigation, row }),
    h(Filters, { session, state }),
    h(Queue, { session, state }),
    row ? h(Detail, { key: row.id, session, row, theme, root, links }) : h(Finished, { session, state }),
    h(
      "div",
      { className: "actions" },
      verdict("confirm", "confirmed", "Confirm", "It is a mistake: tag it for relabeling"),
      verdict("dismiss", "dismissed", "Dismiss", "It is a false alarm"),
      verdict("skip", "skipped", "Skip", "Decide later. A decision that was made stands"),
      row?.applied
        ? button("revert", "r", "Revert", { title: "Take this one fix out of the labels" })
        : button("apply-one", "f", "Fix", { disabled: !canApply, title: "Confirm it, and apply its fix to the labels now" }),
      button("undo", "u", "Undo", { disabled: !last, title: last && `Take back: ${words(last.row.kind)} ${last.status}` }),
      h(TextBox, { name: "note", label: "A note to go with the verdict", placeholder: "Note (N)", value: note, disabled: !row, onChange: (text) => remark({ note: text }) }),
      classes.length > 1 && h(Select, { name: "class", label: "The right class, to go with Confirm", value: label, options: classes, onChange: (name) => remark({ label: name }) }),
    ),
  );
}

// In the modal, the viewer follows the queue, and the queue follows a sample that the user opened.
function FollowViewer({ session, navigation, row }) {
  const sampleId = recoil.useRecoilValue(app.nullableModalSampleId);
  const followed = useRef(row?.id);
  const mounted = useRef(false);
  const [elsewhere, setElsewhere] = useState(false);

  const annotating = app.useModalMode() === app.ANNOTATE; // the viewer must then stay under the cursor

  useEffect(() => {
    if (row && followed.current && row.id !== followed.current && !annotating) navigation.open(row);
    followed.current = row?.id ?? followed.current;
  }, [row?.id]);

  useEffect(() => {
    setElsewhere(false);
    const ours = sampleId === session.opened?.sampleId && (mounted.current || session.opened.findingId === row?.id);
    mounted.current = true;
    if (!sampleId || ours || annotating) return;
    let wanted = true;
    session.ask("findings_in", { sample_id: sampleId }).then(({ rows }) => {
      if (!wanted) return;
      session.opened = null;
      setElsewhere(!rows.length);
      if (!rows.length || rows.some(({ id }) => id === session.state.currentId)) return;
      followed.current = rows[0].id;
      session.select(rows[0]);
    }, session.fail);
    return () => (wanted = false);
  }, [sampleId]);

  return elsewhere && h("div", { className: "notice" }, "The open sample has no finding. The one below is elsewhere.");
}

function Finished({ session, state }) {
  if (state.loading || state.saving) return h("div", { className: "detail empty" }, "Loading…");
  const { filters, tally } = state;
  if (!tally) return h("div", { className: "detail empty" }, h(Button, { onClick: () => session.load() }, "Try again"));
  const narrowed = filters.min_score || [filters.kind, filters.label, filters.scene].some((value) => value !== null);
  const done = filters.verdict === "unreviewed" && !narrowed;
  const revisit = (verdict) =>
    tally[verdict] > 0 &&
    filters.verdict !== verdict &&
    h(Button, { onClick: () => session.filterOnly({ verdict }) }, `Show ${tally[verdict]} ${verdict}`);
  return h(
    "div",
    { className: "detail empty", "data-fixy": "finished" },
    h("p", null, done ? "Nothing is left to review." : "Nothing more under these filters."),
    ["skipped", "disputed", "confirmed"].map((verdict) => h("div", { key: verdict }, revisit(verdict))),
  );
}

function NoRun({ session, state }) {
  const prompt = operators.usePromptOperatorInput();
  if (!state.keys) return h("div", { className: "empty" }, "Loading…");
  return h(
    "div",
    { className: "empty", "data-fixy": "no-run" },
    h("p", null, "There are no findings to review yet."),
    h(Button, { className: "confirm", onClick: () => prompt("@fixy/fixy/compute_fixy") }, "Find label mistakes"),
    h(Button, { onClick: () => prompt("@fixy/fixy/import_labels") }, "Import labels"),
    h(Button, { onClick: session.reload }, "Look again"),
  );
}
