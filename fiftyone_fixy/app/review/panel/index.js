// The script that FiftyOne loads. It registers the panel, its companion and an operator, whose modules load on first use.
(() => {
  const { React, recoil, __fop__: plugins, __foo__: operators, __fos__: app } = window;
  const here = document.currentScript.src;
  const FILES = [
    "adjust.js", "breakdown.js", "camera.js", "companion.js", "detail.js", "draft.js", "draw.js", "factors.js", "keys.js",
    "navigation.js", "panel.css", "panel.js", "pictures.js", "queue.js", "server.js", "session.js", "shared.js", "spot_check.js",
    "timeline.js", "toolbar.js", "updates.js", "views.js",
  ];

  let fetched;
  const load = (file) => (fetched ??= fetchAll()).then(() => import(new URL(file, here)));

  async function fetchAll() {
    // FiftyOne busts the cache for this file alone, so after an upgrade the others could be stale.
    await Promise.all(FILES.map((file) => fetch(new URL(file, here), { cache: "no-cache" }).then((r) => r.blob())));
    const style = Object.assign(document.createElement("link"), { rel: "stylesheet", href: new URL("panel.css", here) });
    await new Promise((resolve) => document.head.appendChild(style).addEventListener("load", resolve));
  }

  class UpdateApp extends operators.Operator {
    get config() {
      return new operators.OperatorConfig({ name: "update_app", label: "Fixy: update the App", unlisted: true });
    }

    // The App's header is the one place where a plugin's component stays mounted. This one draws nothing there.
    async resolvePlacement() {
      return { place: "header-actions", view: { name: "ComponentView", options: { component: "fixy_companion" } } };
    }

    useHooks() {
      return {
        read: recoil.useRecoilCallback(({ snapshot }) => (atom) => snapshot.getPromise(atom), []),
        write: recoil.useRecoilCallback(({ set }) => set, []),
        setView: app.useSetView(),
        setDataset: app.useSetDataset(),
        refresh: app.useRefresh(),
        prompt: operators.usePromptOperatorInput(),
      };
    }

    async execute({ hooks, params }) {
      (await load("updates.js")).update(hooks, params);
    }
  }
  operators.registerOperator(UpdateApp, "@fixy/fixy");

  const Companion = React.lazy(() => load("companion.js"));
  plugins.registerComponent({
    name: "fixy_companion",
    type: plugins.PluginComponentType.Component,
    component: () => {
      const fields = recoil.useRecoilValueLoadable(app.sampleFields).valueMaybe() ?? [];
      const hasRun = fields.some(({ path }) => path.endsWith("_queue_score"));
      return hasRun && React.createElement(React.Suspense, null, React.createElement(Companion));
    },
    activator: () => true,
  });

  const Panel = React.lazy(() => load("panel.js"));
  const CHECKLIST = "M22 7h-9v2h9zm0 8h-9v2h9zM5.5 11 2 7.5 3.4 6l2.1 2.2L9.8 4l1.4 1.4zm0 8L2 15.5 3.4 14l2.1 2.2L9.8 12l1.4 1.4z";

  plugins.registerComponent({
    name: "review",
    label: "Fixy review",
    type: plugins.PluginComponentType.Panel,
    component: () => React.createElement(Panel),
    Icon: (props) =>
      React.createElement(window.__mui__.SvgIcon, { fontSize: "small", ...props }, React.createElement("path", { d: CHECKLIST })),
    activator: ({ dataset }) => Boolean(dataset),
    panelOptions: { surfaces: "grid modal", category: "curate" },
  });
})();
