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
// view: stages. reload: "samples", or "dataset" for its fields too. gone: names of deleted fields.
// form: an operator's uri and params, to open once the present form has closed.
async function apply(app, { run, colours, spaces, view, reload, gone = [], form }) {
  const { read, write } = app;
  const exists = (path) => !gone.some((name) => path.split(".").includes(name));
  if (run) sessionOf(await read(state.datasetName)).chooseRun(run);
  if (spaces) write(state.sessionSpaces, spaces);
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
  if (form && (await until(() => !document.querySelector('[data-cy="operators-prompt-modal"]')))) app.prompt(form.uri, form.params);
}

// Keeps what the scheme says of other fields. Setting a scheme redraws every box, so it is set only if it changes.
export async function recolour({ read, write }, colours) {
  const scheme = await read(state.colorScheme);
  const old = scheme.fields ?? [];
  const isSet = (field) => old.some(({ path, colorByAttribute }) => path === field.path && colorByAttribute === field.colorByAttribute);
  if (colours.fields.every(isSet)) return;
  const others = old.filter(({ path }) => !colours.fields.some((field) => field.path === path));
  write(state.colorScheme, { ...scheme, ...colours, fields: [...others, ...colours.fields] });
}
