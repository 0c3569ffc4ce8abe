"""Fills in and submits an operator's form as the App does, with no browser."""

import json
from collections.abc import Iterator
from copy import deepcopy

import fiftyone.operators as foo
from fiftyone.operators import types
from fiftyone.operators.executor import ExecutionContext, Executor, ValidationContext

FIELDS = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}


class Form:
    """`shown` is the dataset or view in the App, and `state` the rest of what the App sends."""

    def __init__(self, name, shown, state=None, /, **answers):
        self.operator, self.dataset = foo.get_operator(f"@fixy/fixy/{name}"), shown._root_dataset
        self.state = {"dataset_name": self.dataset.name, "view": shown.view()._serialize(), "spaces": {}}
        self.state |= state or {}
        self.params, self._answers = {}, {}
        self.answer()
        if answers:
            self.answer(**answers)

    def answer(self, **answers):
        """Each reply's defaults are taken up and sent back, until they settle."""
        self._answers |= answers
        self.params |= answers
        for _ in range(5):
            self._form = self.operator.resolve_input(self._context())
            json.dumps(self._form.to_json())
            self.inputs = self._form.type.properties
            defaults = {name: each.default for name, each in self.inputs.items() if each.default is not None}
            if (params := self.params | defaults | self._answers) == self.params:
                return self
            self.params = params
        raise AssertionError("The form's defaults never settle")

    @property
    def text(self):
        alerts = (each.view for each in self.inputs.values() if isinstance(each.type, types.Void))
        return " ".join(view.label or "" for view in alerts).replace("\\", "")

    @property
    def ready(self):
        return not ValidationContext(self._context(), self._form, self.operator).invalid

    def submit(self):
        """Returns the changes that the page is asked to make, and the report's text under "report"."""
        assert self.ready, self.text
        context = self._context()
        if isinstance(events := self.operator.execute(context), Iterator):
            list(events)
        self.dataset.reload()
        changes = {}
        for request in context.executor._requests:
            if request.operator_uri.endswith("update_app"):
                changes |= request.params
            elif request.operator_uri == "show_output":
                shown = request.params["outputs"]["type"]["properties"].values()
                changes["report"] = " ".join(each["view"]["label"] for each in shown).replace("\\", "")
        return changes

    def run(self):
        changes = self.submit()
        assert "form" not in changes, changes["form"]["params"]["refused"]["message"]
        return changes

    def refused(self):
        """Submits it, and returns the form as it opens again."""
        self.params, self._answers = self.submit()["form"]["params"], {}
        return self.answer()

    def _context(self):
        return ExecutionContext(deepcopy(self.state | {"params": self.params}), executor=Executor())


def ask(dataset, action, **params):
    """One request of the review panel's."""
    if action == "page":
        params = {"limit": 100, "offset": 0, "learn": False, "min_score": 0} | params
    request = {"dataset_name": dataset.name, "params": {"action": action, "key": "fixy", **params}}
    operator = foo.get_operator("@fixy/fixy/review_request")
    reply = json.loads(operator.execute(ExecutionContext(request, executor=Executor()))["json"])
    assert "problem" not in reply, reply["problem"]
    return reply
