// Changes the App as Fixy's operators ask. FiftyOne's own operators for this do not wait for each other,
// and each of its reloads clears the sidebar's filters.
import { sessionOf } from "./session.js";
import { until } from "./shared.js";

const { __fos__: state } = window;

let updates = Promise.resolve();
export function update(app, changes) {
  updates = updates.then(() => apply(app, changes)).catch(console.error);
}

// run: the key for the review panel. colours: part of a colour scheme. spaces: a layout of panels.
// suspects: the `key` and `slice` of the run in sight, and its `colours`, which give way to the user's own.
// view: stages. reload: "samples", or "dataset" for its fields too. gone: names of deleted fields.
// dataset: the name of one to open. form: an operator's uri and params, to open once the present form has closed.
async function apply(app, { run, colours, suspects, spaces, view, reload, gone = [], form, dataset }) {
  const { read, write } = app;
  if (dataset) return dataset === (await read(state.datasetName)) ? window.location.reload() : app.setDataset(dataset);
  const exists = (path) => !gone.some((name) => path.split(".").includes(name));
  const session = sessionOf(await read(state.datasetName));
  if (run) session.chooseRun(run);
  if (spaces) write(state.sessionSpaces, spaces);
  if (view) write(state.gridSortBy, null); // it would override the view's order
  if (gone.length) {
    session.set({ inSight: null });
    const scheme = await read(state.colorScheme);
    write(state.colorScheme, { ...scheme, fields: (scheme.fields ?? []).filter((field) => exists(`${field.path}.${field.colorByAttribute}`)) });
  }
  if (view || reload === "dataset") {
    const filters = Object.entries(await read(state.filters)).filter(([path]) => exists(path));
    const { id } = await read(state.dataset); // of this loading of it
    if (view) app.setView(view);
    else app.refresh();
    await until(async () => (await read(state.dataset)).id !== id);
    if (!view && filters.length) write(state.filters, Object.fromEntries(filters));
  }
  if (reload === "samples" || gone.length) write(state.refresher, (count) => count + 1);
  if (colours) await recolour(app, colours);
  if (suspects) {
    session.set({ inSight: { key: suspects.key, slice: suspects.slice } });
    await recolour(app, suspects.colours, true);
  }
  if (form && (await until(() => !document.querySelector('[data-cy="operators-prompt-modal"]')))) app.prompt(form.uri, form.params);
}

// Keeps what the scheme says of other fields. Setting a scheme redraws every box, so it is set only if it changes.
export async function recolour({ read, write }, colours, yielding = false) {
  const scheme = await read(state.colorScheme);
  const old = scheme.fields ?? [];
  const isSettled = (field) => {
    const now = old.find(({ path }) => path === field.path);
    return now && (now.colorByAttribute === field.colorByAttribute || (yielding && !now.colorByAttribute?.endsWith("_issue")));
  };
  const fields = colours.fields.filter((field) => !isSettled(field));
  if (!fields.length) return;
  const others = old.filter(({ path }) => !fields.some((field) => field.path === path));
  const marksSuspects = fields.some((field) => field.colorByAttribute.endsWith("_issue"));
  write(state.colorScheme, { ...scheme, ...(marksSuspects && colours), fields: [...others, ...fields] });
}
