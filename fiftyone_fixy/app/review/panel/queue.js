// The filters and the list of findings.
import { Button, Select, clamp, classOf, count, h, useEffect, useRef, words } from "./shared.js";

const VERDICTS = ["unreviewed", "confirmed", "dismissed", "skipped", "disputed"];
const MIN_SCORES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
const ORDERS = [["priority", "by priority"], ["score", "by score"]];
const MARKS = { confirmed: "✓", dismissed: "✕", skipped: "»", disputed: "!", fixed: "✎" };

export function Filters({ session, state }) {
  const { filters, summary, learn, order } = state;
  const select = (name, label, options) =>
    h(Select, { name: `filter-${name}`, label, value: filters[name], options, onChange: (value) => session.filter({ [name]: value }) });
  const counted = (name, any, show = String) => [
    [null, any],
    ...(summary?.[name] ?? []).map(([value, number]) => [value, `${show(value)} (${count(number)})`]),
  ];
  const outcomes = counted("outcome", "", words).slice(1); // of a redelivery
  return h(
    "div",
    { className: "filters" },
    select("verdict", "Verdict or outcome", [[null, "any verdict"], ...VERDICTS.map((verdict) => [verdict, verdict]), ["applied", "fix applied"], ...outcomes]),
    select("kind", "Kind", counted("kind", "any kind", words)),
    select("label", "Class", counted("label", "any class")),
    select("scene", "Scene", counted("scene", "any scene")),
    select("min_score", "Score", [[0, "any score"], ...MIN_SCORES.map((score) => [score, `score ≥ ${score}`])]),
    h(Select, { name: "order", label: "Order", value: order, options: ORDERS, onChange: (value) => session.load({ order: value, offset: 0 }) }),
    h(
      "label",
      { title: "Re-rank the unreviewed findings from the verdicts so far, so that a recurring false alarm sinks" },
      h("input", { type: "checkbox", "data-fixy": "learn", checked: learn, onChange: () => session.load({ learn: !learn, offset: 0 }) }),
      "Learn",
    ),
  );
}

export function Queue({ session, state }) {
  const { rows, currentId, offset, more, loading } = state;
  const list = useRef();
  useEffect(() => {
    // Not scrollIntoView, which would shift the App's own frame too.
    const row = list.current.querySelector('[aria-selected="true"]');
    if (!row) return;
    const { scrollTop, clientHeight } = list.current;
    const margin = clamp((clientHeight - row.offsetHeight) / 2, 0, row.offsetHeight);
    list.current.scrollTop = clamp(scrollTop, row.offsetTop + row.offsetHeight + margin - clientHeight, row.offsetTop - margin);
  }, [currentId, rows]);
  return h(
    "div",
    { className: "queue", "aria-busy": loading },
    h("div", { className: "rows", ref: list, role: "grid" }, rows.map((row) => h(Row, { key: row.id, row, session, selected: row.id === currentId }))),
    (offset > 0 || more) &&
      h(
        "div",
        { className: "pager" },
        h(Button, { name: "previous-page", disabled: !offset || loading, onClick: () => session.previousPage() }, "‹ Back"),
        h("span", { "data-fixy": "position" }, `from ${count(offset + 1)}`),
        h(Button, { name: "next-page", disabled: !more || loading, onClick: session.nextPage }, "More ›"),
      ),
  );
}

function Row({ row, session, selected }) {
  const status = row.fixed || row.outcome === "fixed" ? "fixed" : row.verdict;
  const shift = row.verdict === "unreviewed" ? row.learned_score - row.score : 0;
  const moved = Math.abs(shift) >= 0.1 && (shift > 0 ? "↑" : "↓");
  return h(
    "div",
    { className: `row ${row.verdict}`, role: "row", "aria-selected": selected, "data-fixy": "row", "data-id": row.id, onClick: () => session.select(row) },
    h("span", { className: "score", title: moved ? `About ${row.learned_score.toFixed(2)} after the verdicts so far` : "Score" }, row.score.toFixed(2), moved),
    h("span", { className: "kind" }, words(row.kind)),
    h("span", { className: "class", title: classOf(row) }, classOf(row)),
    h("span", { className: "scene", title: row.scene }, row.scene),
    h("span", { className: "mark", title: status, "aria-label": status }, MARKS[status]),
  );
}
