// Moves the App to a finding. Opening a sample that the view lacks would replace the App with its error
// page, so every step waits until the App has taken up the one before.
import { address } from "./server.js";
import { pause, until } from "./shared.js";
import { recolour } from "./updates.js";

const { __fos__: state, __fosp__: spaces, recoil } = window;
const MODAL_SPACES = "fiftyone-modal-spaces";
const CAMERAS_WIDTH = "group-modal-split-view-width";
const ZOOM_ATTEMPTS = 30;
const BACK_OFF_NOTCHES = 20; // of the wheel, 5% each, since the viewer's zoom leaves nothing around the box

const stageIds = (stages) => stages.map((stage) => stage._uuid).join();

// One move at a time, and of those waiting only the latest.
let moves = Promise.resolve();
let latestMove = 0;
function enqueue(move, onError) {
  const ticket = ++latestMove;
  moves = moves.then(() => ticket === latestMove && move(() => ticket !== latestMove)).catch(onError);
}

// The viewer zooms on this event as on its Z key. It gives no sign of when it is ready, and resets its
// camera then, so the event is repeated until the user takes over.
export async function zoomToSelection(overtaken) {
  const user = new AbortController();
  for (const type of ["pointerdown", "wheel", "keydown"]) {
    window.addEventListener(type, (event) => event.isTrusted && user.abort(), { signal: user.signal, passive: true });
  }
  const loaded = () => document.querySelector('[data-cy="looker3d"] canvas');
  const stop = () => user.signal.aborted || overtaken();
  await until(() => stop() || loaded());
  for (let attempt = 0; attempt < ZOOM_ATTEMPTS && !stop(); attempt++) {
    await new Promise(requestAnimationFrame); // so that all three steps fall between two paints
    turnWheel(loaded(), -1); // if the viewer ignores the event, the two turns cancel out
    window.dispatchEvent(new CustomEvent("fo-action-zoom-to-selected"));
    await pause(0);
    turnWheel(loaded(), 1);
    await pause(300);
  }
  user.abort();
}

function turnWheel(canvas, deltaY) {
  if (!canvas) return;
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const notch = { deltaY, clientX: left + width / 2, clientY: top + height / 2, bubbles: true, cancelable: true };
  for (let turned = 0; turned < BACK_OFF_NOTCHES; turned++) canvas.dispatchEvent(new WheelEvent("wheel", notch));
}

// A group's cameras get 800 pixels unless the user has chosen, which leaves the 3D viewer a strip.
export function leaveRoomFor3d() {
  if (localStorage.getItem(CAMERAS_WIDTH) === null) localStorage.setItem(CAMERAS_WIDTH, "300");
}

export function useNavigation(session) {
  const read = recoil.useRecoilCallback(({ snapshot }) => (atom) => snapshot.getPromise(atom), []);
  const write = recoil.useRecoilCallback(({ set }) => set, []);
  const setView = state.useSetView();
  const setSlice = state.useSetGroupSlice();
  const setSelectedLabels = state.useSetSelectedLabels();
  const prepareModal = state.useSetModalState();
  const openModal = state.useSetExpandedSample();
  const closeModal = state.useClearModal();
  const { updateSpaces } = spaces.useSpaces(MODAL_SPACES);

  async function change(set, done) {
    set();
    if (!(await until(done))) throw new Error("The App did not change its view. Try again.");
  }

  async function leaveModal() {
    if (await read(state.isModalActive)) await change(closeModal, async () => !(await read(state.isModalActive)));
  }

  async function show({ stages, slice }) {
    const otherSlice = async () => slice && slice !== (await read(state.groupSlice));
    if (stages || (await otherSlice())) await leaveModal();
    if (stages) write(state.gridSortBy, null); // it would override the view's order
    if (stages) await change(() => setView(stages), async () => stageIds(await read(state.view)) === stageIds(stages));
    if (await otherSlice()) await change(() => setSlice(slice), async () => !(await otherSlice()));
  }

  // In the modal the panel starts as a tab behind the viewer. A layout that the user has split is kept.
  async function placeBesideViewer(share) {
    if (!(await until(() => document.querySelector('[data-cy="modal"] [data-cy^="panel-tab-"]')))) return;
    updateSpaces((tree) => {
      const panel = tree.root.children.find((node) => node.type === "review");
      if (!panel || tree.root.children.length < 2) return;
      tree.root.activeChild = tree.root.firstChild().id;
      tree.splitLayout(tree.root, "horizontal", panel);
      tree.root.sizes = [1 - share, share];
    });
  }

  // Beside the panel, which has the camera's crop, the 3D viewer gets all the room until the modal closes.
  async function hideCameras() {
    const settings = [state.groupMediaIsCarouselVisibleSetting, state.groupMediaIsMain2DViewerVisibleSetting];
    const before = await Promise.all(settings.map(read));
    const show = (values) => settings.forEach((setting, index) => write(setting, values[index]));
    const restore = () => show(before);
    show([false, false]);
    window.addEventListener("pagehide", restore);
    while (document.querySelector('[data-cy="modal"]')) await pause(500);
    window.removeEventListener("pagehide", restore);
    restore();
  }

  const open = (row) =>
    enqueue(async (overtaken) => {
      const context = { view: await read(state.view) };
      const place = await session.ask("locate", { finding: address(row) }, context);
      if (overtaken() || stageIds(await read(state.view)) !== stageIds(context.view)) return;
      await show(place);
      await recolour({ read, write }, place.colours);
      const wasOpen = await read(state.isModalActive);
      session.opened = { findingId: row.id, sampleId: row.sample_id };
      if (!wasOpen) await prepareModal();
      await openModal({ id: row.sample_id, groupId: place.group_id ?? undefined });
      await until(async () => (await read(state.nullableModalSampleId)) === row.sample_id);
      setSelectedLabels(place.labels);
      if (!wasOpen) await placeBesideViewer(0.48);
      if (!wasOpen && place.group_id && session.pictures.get(row)?.picture?.is_3d) hideCameras();
      if (place.labels.length) zoomToSelection(overtaken);
    }, session.fail);

  const showView = (action, params) => enqueue(async () => show(await session.ask(action, params)), session.fail);

  return {
    open,
    refresh: () => write(state.refresher, (count) => count + 1),
    showTrack: (row) => showView("track_view", { finding: address(row) }),
    showConfirmed: () => showView("relabel_view"),
  };
}
