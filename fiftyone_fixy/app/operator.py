"""What Fixy's operators share: a form that keeps its answers when refused, progress, and a report."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import fiftyone.operators as foo
from fiftyone.operators import types

from ..errors import FixyError, worded
from ..run.progress import Step
from .forms import block, literal, show_message
from .wording import spelling_of

PLUGIN = "@fixy/fixy"
REFUSED = "refused"  # the parameter with which a form opens again: the message, and the answers

STEP_S = 0.5

T = TypeVar("T")

_LABELS: dict[str, str] = {}  # by name, which is that of the function that an operator stands for

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    title: str = ""
    text: object = ""  # a headline, then remarks that each start a line with a dash; it may name options
    update: Mapping[str, Any] = field(default_factory=dict)  # for `update_app`


class FormOperator(foo.Operator):
    NAME: ClassVar[str]
    LABEL: ClassVar[str]
    DESCRIPTION: ClassVar[str]
    VERB: ClassVar[str] = "Execute"
    LONG: ClassVar[bool] = False  # shows progress, and can be delegated

    def __init_subclass__(cls) -> None:
        _LABELS[cls.NAME] = cls.LABEL

    def fill(self, ctx: Any, inputs: types.Object) -> None:
        """Adds the form's inputs. A FixyError blocks the form, below those added so far."""
        raise NotImplementedError

    def act(self, ctx: Any) -> Outcome | Generator[Step, None, Outcome]:
        raise NotImplementedError

    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            self.NAME,
            self.LABEL,
            self.DESCRIPTION,
            dynamic=True,
            execute_as_generator=self.LONG,
            allow_delegated_execution=self.LONG,
            disable_schema_validation=True,  # the library's own messages name the cause
        )

    def resolve_input(self, ctx: Any) -> types.Property:
        inputs = types.Object()
        try:
            self.fill(ctx, inputs)
        except FixyError as error:
            block(inputs, worded(error, spelling_of(inputs, _LABELS)))
        if refused := ctx.params.get(REFUSED):
            _reopen(inputs, _answers(ctx), **refused)
        return types.Property(inputs, view=types.PromptView(label=self.LABEL, submit_button_label=self.VERB))

    def execute(self, ctx: Any) -> Iterator[Any] | None:
        ctx.params.pop(REFUSED, None)
        events = self._events(ctx)
        if self.LONG:
            return events
        list(events)  # the App gets them with the reply
        return None

    def _events(self, ctx: Any) -> Iterator[Any]:
        try:
            outcome = self.act(ctx)
            if not isinstance(outcome, Outcome):
                outcome = yield from _with_progress(ctx, outcome)
        except Exception as error:  # the App shows nothing at all when a generator raises
            if ctx.delegated or not from_the_app(ctx):
                raise
            yield self._refusal(ctx, error)
            return
        if ctx.delegated:
            ctx.set_progress(progress=1, label=str(outcome.text))
            return
        if outcome.update:
            yield update_app(ctx, **outcome.update)
        if outcome.text:
            headline, *remarks = self._worded(ctx, outcome.text).split("\n- ")
            notices = ((types.Notice, remark) for remark in remarks)
            yield show_message(ctx, outcome.title, (types.Success, headline), *notices)

    def _worded(self, ctx: Any, text: object) -> str:
        return worded(text, spelling_of(self.resolve_input(ctx).type, _LABELS))

    def _refusal(self, ctx: Any, error: Exception) -> Any:
        if isinstance(error, FixyError):
            message = self._worded(ctx, error)
        else:
            logger.error("The operator failed", exc_info=error)
            message = f"{error!r}. The App's log has the traceback"
        params = {**_answers(ctx), REFUSED: {"message": message, "answers": _answers(ctx)}}
        return update_app(ctx, form={"uri": f"{PLUGIN}/{self.NAME}", "params": params})


def from_the_app(ctx: Any) -> bool:
    return "spaces" in ctx.request_params  # only the App sends its layout


def update_app(ctx: Any, **changes: Any) -> Any:
    """Has the page make these changes in order. panel/updates.js lists them."""
    return ctx.trigger(f"{PLUGIN}/update_app", changes)


def steps_of(work: Callable[[Callable[[Any], None]], T], label: str) -> Generator[Step, None, T]:
    """The steps of a call that reports progress to a callback. Closing them stops it at its next report."""
    fraction, stopped = 0.0, False

    def note(bar: Any) -> None:
        nonlocal fraction
        if stopped:
            raise CancelledError
        fraction = bar.progress or 0.0

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, note)
        try:
            while not future.done():
                yield Step(fraction, label)
                wait([future], STEP_S)
        finally:
            stopped = True
    return future.result()


def _answers(ctx: Any) -> dict[str, Any]:
    """FiftyOne takes the target out of the parameters."""
    return {**ctx.params, "view_target": ctx.request_params.get("view_target")}


def _with_progress(ctx: Any, steps: Generator[Step, None, Outcome]) -> Generator[Any, None, Outcome]:
    with closing(steps):
        while True:
            try:
                step = next(steps)
            except StopIteration as end:
                return end.value
            if ctx.delegated:
                ctx.set_progress(progress=step.fraction, label=step.label)
            else:
                yield ctx.ops.set_progress(progress=step.fraction, label=step.label)


def _reopen(inputs: types.Object, now: Mapping[str, Any], message: str, answers: Mapping[str, Any]) -> None:
    """The App overwrites parameters with defaults, so the answers become the defaults."""
    _prefill(inputs, answers)
    if all(now.get(name) == value for name, value in answers.items()):
        alert = types.Error(label=literal(f"Fixy could not run. {message}"))
        inputs.properties = {"refusal": types.Property(types.Void(), view=alert), **inputs.properties}


def _prefill(inputs: types.Object, answers: Mapping[str, Any]) -> None:
    for name, each in inputs.properties.items():
        each.default = answers.get(name)
        if isinstance(each.type, types.Object):
            _prefill(each.type, each.default or {})
