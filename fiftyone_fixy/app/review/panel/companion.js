// Runs while a dataset with Fixy's results is open, whether or not the panel is.
import { leaveRoomFor3d, zoomToSelection } from "./navigation.js";
import { sessionOf } from "./session.js";
import { h, headingOf, useEffect, useMemo, useState, useSyncExternalStore } from "./shared.js";

const { __fos__: app, __foo__: operators, recoil, ReactDOM } = window;
const LOOK_MS = 300;
const KEEP_MS = 3000;
const [SEE_THROUGH, FOR_OUTLINES] = [0.3, 0.71]; // the second is no value of the user's, so theirs is left alone
const LISTED = 5;

const useValue = (atom) => recoil.useRecoilValueLoadable(atom).valueMaybe();
const sortedBy = (stages) => stages?.findLast((stage) => stage._cls.endsWith(".SortBy"))?.kwargs.find(([name]) => name === "field_or_expr")?.[1];

let lastQueue; // outlives this component, which the App may mount again at any time

export default function Companion() {
  const [dataset, stages, sort] = [useValue(app.datasetName), useValue(app.view), useValue(app.gridSortBy)];
  const [refreshes, sampleId] = [useValue(app.refresher), useValue(app.nullableModalSampleId)];
  const setSort = recoil.useSetRecoilState(app.gridSortBy);
  const session = sessionOf(dataset);
  const { key, slice } = useSyncExternalStore(session.subscribe, () => session.state.inSight) ?? {};
  const viewSort = String(sortedBy(stages));

  // The grid's own sort overrides a view's, and the browser remembers it.
  const queue = viewSort.endsWith("_queue_score") ? `${dataset} ${viewSort}` : null;
  useEffect(() => {
    if (!stages) return;
    if (queue && queue !== lastQueue) setSort(null);
    lastQueue = queue;
  }, [queue, Boolean(stages)]);

  // Until the user has chosen a slice to annotate, the App takes the first by name, which is often a camera.
  const [, prefer] = app.usePreferredGroupAnnotationSlice?.() ?? [];
  useEffect(() => {
    if (slice && localStorage.getItem(`${dataset}_preferredGroupAnnotationSlice`) === null) prefer?.(slice);
  }, [dataset, slice]);

  useOutlinesOnCameras(slice);
  useEffect(leaveRoomFor3d, []);
  useEffect(() => void operators.executeOperator("@fixy/fixy/prepare_app"), [dataset, viewSort, sort?.field, refreshes]);

  useKeptTags(session, key, sampleId);

  const ranked = [viewSort, sort?.field].some((field) => field?.startsWith(`${key}_`));
  return sampleId && key ? h(Reasons, { key: `${key} ${sampleId}`, session, run: key, sampleId, ranked }) : null;
}

// One opacity serves all media, and the one that lets points show through a box fades the outlines on a picture.
function useOutlinesOnCameras(slice) {
  const [shown, scheme] = [useValue(app.groupSlice), useValue(app.colorScheme)];
  const setScheme = recoil.useSetRecoilState(app.colorScheme);
  const [unsuited, suited] = shown === slice ? [FOR_OUTLINES, SEE_THROUGH] : [SEE_THROUGH, FOR_OUTLINES];
  useEffect(() => {
    if (slice && shown && scheme?.opacity === unsuited) setScheme({ ...scheme, opacity: suited });
  }, [slice, shown, scheme?.opacity]);
}

// A verdict may tag a box while it is being edited, and saving the edit then drops the tag.
function useKeptTags(session, key, sampleId) {
  const annotating = app.useModalMode() === app.ANNOTATE;
  const openedAt = useMemo(Date.now, [sampleId]);
  useEffect(() => {
    if (!annotating || !key || !sampleId) return;
    const keep = () => session.ask("keep_tags", { key, sample_id: sampleId, open_s: (Date.now() - openedAt) / 1000 }).catch(console.error);
    const timer = setInterval(keep, KEEP_MS);
    return () => {
      clearInterval(timer);
      for (const waits of [1, 3]) setTimeout(keep, waits * KEEP_MS); // the last save may be on its way
    };
  }, [annotating, key, sampleId]);
}

// Over the 3D viewer: what is suspected in the open sample. Where the grid is ranked by it, the first is picked out.
function Reasons({ session, run, sampleId, ranked }) {
  const [rows, setRows] = useState([]);
  const [chosen, setChosen] = useState(null);
  const [viewer, setViewer] = useState(null);
  const select = app.useSetSelectedLabels();
  // The App keeps a selection when the modal closes, and would then tag by it.
  const deselect = recoil.useRecoilCallback(({ set }) => (ours) => set(app.selectedLabels, (all) => all.filter(({ labelId }) => !ours.some((one) => one.labelId === labelId))), []);
  const annotating = app.useModalMode() === app.ANNOTATE;

  useEffect(() => {
    const look = () => setViewer(document.querySelector('[data-fixy="modal-panel"]') ? null : document.querySelector('[data-cy="looker3d"]'));
    const timer = setInterval(look, LOOK_MS);
    let wanted = true;
    session.ask("findings_in", { key: run, sample_id: sampleId }).then((reply) => wanted && setRows(reply.rows), console.error);
    return () => {
      wanted = false;
      clearInterval(timer);
    };
  }, []);

  const open = rows.filter((row) => row.verdict !== "dismissed" && !row.fixed);
  const first = ranked && viewer && !annotating && session.opened?.sampleId !== sampleId ? open[0] : null;
  useEffect(() => void (first && !chosen && setChosen(first)), [first]);
  useEffect(() => {
    if (!chosen?.labels.length) return;
    let overtaken = false;
    select(chosen.labels);
    zoomToSelection(() => overtaken);
    return () => {
      overtaken = true;
      deselect(chosen.labels);
    };
  }, [chosen]);

  if (!viewer || annotating || !open.length) return null;
  const line = (row) =>
    h(
      "button",
      { key: row.id, type: "button", "data-fixy": "suspect", "aria-current": row.id === (chosen ?? open[0]).id, title: "Select it, and zoom to it", onClick: () => setChosen({ ...row }) },
      h("strong", null, `${row.score.toFixed(2)} ${headingOf(row)}`),
      h("span", null, row.reason),
    );
  const more = open.length > LISTED && h("small", null, `and ${open.length - LISTED} more in the review panel`);
  return ReactDOM.createPortal(h("div", { className: "fixy-reasons", onClick: (event) => event.stopPropagation() }, open.slice(0, LISTED).map(line), more), viewer);
}
