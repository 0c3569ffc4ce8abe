"""The operator `tag_for_relabeling`."""

from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from ..dataset.names import RunFields
from ..errors import FixyError
from ..review.tagging import tag_for_relabeling
from ..review.verdicts import RELABEL_TAG
from ..run import load_results
from ..scene import Finding
from .forms import HALF, block, choose, choose_run
from .outcome import refusal, report


class TagForRelabeling(foo.Operator):
    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            name="tag_for_relabeling",
            label="Fixy: tag for relabeling",
            description="Tags the samples and boxes of the likeliest mistakes",
            dynamic=True,
            disable_schema_validation=True,  # the function's own messages name the cause
        )

    def __call__(self, samples: Any, key: str = "fixy", **options: Any) -> list[Finding]:
        return tag_for_relabeling(samples, key, **options)

    def resolve_input(self, ctx: Any) -> types.Property:
        inputs = types.Object()
        if key := choose_run(ctx, inputs):
            inputs.view_target(ctx, action_description="Findings in")
            try:
                counts = load_results(ctx.target_view(), key).findings.count_kinds()
            except FixyError as error:
                block(inputs, str(error))
            else:
                add_conditions(inputs, counts, filtered_kinds(ctx, key))
        view = types.PromptView(label=self.config.label, submit_button_label="Tag")
        return types.Property(inputs, view=view)

    def execute(self, ctx: Any) -> None:
        given = {name: ctx.params.get(name) for name in ("key", "top", "min_score", "kinds", "tag")}
        options = {name: value for name, value in given.items() if value not in (None, "", [])}
        try:
            findings = tag_for_relabeling(ctx.target_view(), **options)
        except FixyError as error:
            refusal(ctx, error)
            return
        boxes = {box for finding in findings for box in finding.boxes}
        ctx.ops.reload_dataset()
        report(
            ctx,
            "Tagged for relabeling",
            f"Findings tagged: {len(findings):,}. Boxes tagged: {len(boxes):,}."
            "\n- To see them, filter by sample tags or label tags in the sidebar.",
        )


def filtered_kinds(ctx: Any, key: str) -> list[str]:
    """Those chosen in the sidebar. The frames that it shows hold findings of other kinds too."""
    chosen = (ctx.request_params.get("filters") or {}).get(RunFields(key).issues, {})
    return [] if chosen.get("exclude") else [kind for kind in chosen.get("values", ()) if kind]


def add_conditions(inputs: types.Object, counts: dict[str, int], chosen: list[str]) -> None:
    kinds = {kind: f"{kind} ({count:,})" for kind, count in counts.items()}
    choose(inputs, "kinds", kinds, several=True, label="Kinds (all, if none is chosen)", default=chosen)
    inputs.int("top", label="At most", default=10, view=types.View(space=HALF, placeholder="all"))
    inputs.float("min_score", label="Lowest score", view=types.View(space=HALF, placeholder="any"))
    inputs.str("tag", label="Tag", default=RELABEL_TAG)
    notice = "Each finding is tagged in every frame that it spans. Dismissed findings are left out."
    inputs.view("notice", types.Notice(label=notice))
