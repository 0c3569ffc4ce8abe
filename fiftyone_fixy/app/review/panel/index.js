// The script that FiftyOne loads. It registers the panel, whose modules load when it first opens.
(() => {
  const { React, __fop__: plugins } = window;
  const here = document.currentScript.src;
  const FILES = [
    "breakdown.js", "detail.js", "draw.js", "factors.js", "keys.js", "navigation.js", "panel.css", "panel.js",
    "pictures.js", "queue.js", "server.js", "session.js", "shared.js", "timeline.js", "toolbar.js", "views.js",
  ];

  async function load() {
    // FiftyOne busts the cache for this file alone, so after an upgrade the others could be stale.
    await Promise.all(FILES.map((file) => fetch(new URL(file, here), { cache: "no-cache" }).then((r) => r.blob())));
    const style = Object.assign(document.createElement("link"), { rel: "stylesheet", href: new URL("panel.css", here) });
    await new Promise((resolve) => document.head.appendChild(style).addEventListener("load", resolve));
    return import(new URL("panel.js", here));
  }

  const Panel = React.lazy(load);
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
