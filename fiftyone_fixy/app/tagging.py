"""The operator `tag_for_relabeling`."""

from typing import Any

from fiftyone.operators import types

from ..dataset.names import RunFields
from ..dataset.runs import load_run
from ..review.tagging import tag_for_relabeling
from ..review.verdicts import RELABEL_TAG
from ..run.runs import load_results
from ..scene import Finding
from .forms import HALF, choose, notice
from .operator import FormOperator, Outcome
from .sight import choose_run, target_view

ORDERS = {"priority": "By priority: chance and harm", "score": "By score: chance alone"}


class TagForRelabeling(FormOperator):
    NAME, LABEL, VERB = "tag_for_relabeling", "Fixy: tag for relabeling", "Tag"
    DESCRIPTION = "Tags the samples and boxes of the likeliest mistakes"

    def __call__(self, samples: Any, key: str = "fixy", **options: Any) -> list[Finding]:
        return tag_for_relabeling(samples, key, **options)

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        key = choose_run(ctx, inputs)
        inputs.view_target(ctx, action_description="Findings in")
        counts = load_results(findings_in_target(ctx, key), key).findings.count_kinds()
        add_conditions(inputs, counts, filtered_kinds(ctx, key))

    def act(self, ctx: Any) -> Outcome:
        given = {name: ctx.params.get(name) for name in ("key", "top", "min_score", "kinds", "order", "tag")}
        options = {name: value for name, value in given.items() if value not in (None, "", [])}
        findings = tag_for_relabeling(findings_in_target(ctx, options.get("key", "fixy")), **options)
        boxes = {box for finding in findings for box in finding.boxes}
        text = (
            f"Findings tagged: {len(findings):,}. Boxes tagged: {len(boxes):,}."
            "\n- To see them, filter by sample tags or label tags in the sidebar."
        )
        return Outcome("Tagged for relabeling", text, {"reload": "samples"})


def findings_in_target(ctx: Any, key: str) -> Any:
    return target_view(ctx, group_slice=load_run(ctx.dataset, key).layout.get("group_slice"))


def filtered_kinds(ctx: Any, key: str) -> list[str]:
    """Those chosen in the sidebar. The frames that it shows hold findings of other kinds too."""
    chosen = (ctx.request_params.get("filters") or {}).get(RunFields(key).issues, {})
    return [] if chosen.get("exclude") else [kind for kind in chosen.get("values", ()) if kind]


def add_conditions(inputs: types.Object, counts: dict[str, int], chosen: list[str]) -> None:
    kinds = {kind: f"{kind} ({count:,})" for kind, count in counts.items()}
    choose(inputs, "kinds", kinds, several=True, label="Kinds (all, if none is chosen)", default=chosen)
    inputs.int("top", label="At most", default=10, view=types.View(space=HALF, placeholder="all"))
    inputs.float("min_score", label="Lowest score", view=types.View(space=HALF, placeholder="any"))
    choose(inputs, "order", ORDERS, label="Take the first", default="priority", space=HALF)
    inputs.str("tag", label="Tag", default=RELABEL_TAG, view=types.View(space=HALF))
    notice(
        inputs, "notice", "Each finding is tagged in every frame that it spans. Dismissed ones are left out."
    )
