// The top of the panel: tabs, progress and the hand-off menu.
import { Button, Select, TextBox, count, h, percent, useState } from "./shared.js";

const { __foo__: operators, __mui__: mui } = window;

export function Toolbar({ session, state, navigation, tab, setTab }) {
  const tabButton = (name, text) =>
    h(Button, { name: `tab-${name}`, role: "tab", "aria-selected": tab === name, onClick: () => setTab(name) }, text);
  const runs = (state.keys ?? []).map((key) => [key, key]);
  return h(
    "div",
    { className: "toolbar" },
    h("div", { className: "tabs", role: "tablist" }, tabButton("queue", "Queue"), tabButton("spot-check", "Spot check"), tabButton("breakdown", "Breakdown")),
    runs.length > 1 && h(Select, { name: "run", label: "Run", value: state.key, options: runs, onChange: session.chooseRun }),
    h(Progress, state),
    h(TextBox, { name: "auditor", label: "The name on your verdicts", placeholder: state.summary?.auditor ?? "Your name", value: state.auditor, onChange: (name) => session.signAs(name) }),
    h(HandOff, { session, state, navigation }),
  );
}

function Progress({ tally, summary, saving }) {
  if (!tally) return h("div", { className: "progress" });
  const reviewed = tally.confirmed + tally.dismissed;
  const parts = [
    `${count(reviewed)} of ${summary ? count(summary.total) : "…"} reviewed`,
    reviewed && `${percent(tally.confirmed / reviewed)} confirmed`,
    tally.fixed && `${count(tally.fixed)} applied`,
    tally.skipped && `${count(tally.skipped)} skipped`,
    tally.disputed && `${count(tally.disputed)} disputed`,
  ];
  const share = (verdict) =>
    h("i", { key: verdict, className: verdict, style: { width: `${(100 * tally[verdict]) / (summary?.total || Infinity)}%` } });
  return h(
    "div",
    { className: "progress" },
    h("div", null, h("span", { "data-fixy": "progress" }, parts.filter(Boolean).join(" · ")), saving > 0 && h("em", null, " saving…")),
    h("div", { className: "bar" }, ["confirmed", "dismissed", "skipped", "disputed"].map(share)),
  );
}

async function download(session, name, action, params) {
  await session.saved();
  const { text } = await session.ask(action, params);
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement("a"), { href, download: `${session.dataset}-${name}` }).click();
  URL.revokeObjectURL(href);
}

function HandOff({ session, state, navigation }) {
  const [anchor, setAnchor] = useState(null);
  const prompt = operators.usePromptOperatorInput();
  const [writing, setWriting] = useState(false);
  const save = (...what) => () => {
    setWriting(true);
    download(session, ...what).catch(session.fail).finally(() => setWriting(false));
  };
  const form = (operator) => () => session.saved().then(() => prompt(`@fixy/fixy/${operator}`, { key: state.key }));
  const item = (name, text, action) =>
    h(mui.MenuItem, { dense: true, "data-fixy": name, onClick: () => (setAnchor(null), action()) }, text);
  return h(
    "div",
    null,
    h(Button, { name: "hand-off", "aria-haspopup": "menu", disabled: writing, onClick: (event) => setAnchor(event.currentTarget) }, writing ? "Writing…" : "Hand off ▾"),
    h(
      mui.Menu,
      { anchorEl: anchor, open: Boolean(anchor), onClose: () => setAnchor(null), transitionDuration: 0, sx: { zIndex: 100000 } },
      item("report", "Download the report for the vendor", save("report.html", "report")),
      item("export-csv", "Download confirmed findings as CSV", save("confirmed.csv", "export", { format: "csv" })),
      item("export-json", "Download confirmed findings as JSON", save("confirmed.json", "export", { format: "json" })),
      item("show-confirmed", "Show the samples to relabel", () => session.saved().then(navigation.showConfirmed)),
      item("apply", "Apply or revert proposed fixes…", form("apply_proposals")),
      item("mend", "Mend the labels into a new field…", form("mend_labels")),
      item("export-labels", "Export the labels…", form("export_labels")),
      item("redeliver", "Load a redelivery…", form("load_redelivery")),
    ),
  );
}
