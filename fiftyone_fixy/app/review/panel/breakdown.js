// Findings by kind, class, scene or a sample field, worst first.
import { Select, count, h, percent, useEffect, useState, words } from "./shared.js";

const FILTER_OF = { kind: "kind", class: "label", scene: "scene" };

export function Breakdown({ session, state, onPick }) {
  const [by, setBy] = useState("kind");
  const [table, setTable] = useState(null);
  useEffect(() => {
    let wanted = true;
    setTable(null);
    session.saved().then(() => session.ask("breakdown", { by })).then((reply) => wanted && setTable(reply), session.fail);
    return () => (wanted = false);
  }, [by, state.key]);

  const options = [...Object.keys(FILTER_OF), ...(state.summary?.fields ?? [])].map((name) => [name, `by ${name}`]);
  const pick =
    Object.hasOwn(FILTER_OF, by) &&
    ((value) => {
      session.filterOnly({ [FILTER_OF[by]]: value });
      onPick();
    });
  return h(
    "div",
    { className: "breakdown" },
    h(
      "div",
      { className: "filters" },
      h(Select, { name: "by", label: "Group", value: by, options, onChange: setBy }),
      h("span", { className: "faint" }, "Expected mistakes are those confirmed, plus the scores of the undecided."),
    ),
    table ? h(Table, { ...table, by, pick }) : h("div", { className: "empty" }, "Counting…"),
  );
}

function Table({ rows, left_out: leftOut, by, pick }) {
  const rated = rows.some((row) => "expected_per_1000_boxes" in row);
  const badness = (row) => (rated ? row.expected_per_1000_boxes : row.expected) ?? 0;
  const worst = Math.max(...rows.map(badness), 1e-9);
  const columns = [
    rated && ["Expected per 1,000 boxes", (row) => row.expected_per_1000_boxes?.toFixed(1) ?? "–"],
    ["Expected mistakes", (row) => row.expected.toFixed(1)],
    ["Findings", (row) => count(row.findings)],
    ["Reviewed", (row) => count(row.confirmed + row.dismissed)],
    ["Confirmed", (row) => (row.share_confirmed === null ? "–" : `${count(row.confirmed)} (${percent(row.share_confirmed)})`)],
  ].filter(Boolean);
  const name = ({ value }) => (value === null ? "(none)" : by === "kind" ? words(value) : String(value));
  const line = (row, index) =>
    h(
      "tr",
      { key: index, className: pick ? "link" : "", onClick: pick ? () => pick(row.value) : undefined },
      h("td", null, name(row)),
      h("td", { className: "share" }, h("i", { style: { width: `${(100 * badness(row)) / worst}%` } })),
      columns.map(([title, show]) => h("td", { key: title }, show(row))),
    );
  return h(
    "div",
    { className: "table" },
    h(
      "table",
      { "data-fixy": "breakdown" },
      h("thead", null, h("tr", null, h("th", null, by), h("th"), columns.map(([title]) => h("th", { key: title }, title)))),
      h("tbody", null, rows.map(line)),
    ),
    leftOut > 0 && h("p", { className: "faint" }, `and ${count(leftOut)} more`),
  );
}
