"""Run in a new environment: loads the plugin as FiftyOne does, audits a dataset and reports as JSON."""

import json
import sys
from pathlib import Path

import fiftyone as fo
import fiftyone.operators as foo
import fiftyone.plugins as fop
from fiftyone.operators.executor import ExecutionContext
from fiftyone.operators.registry import OperatorRegistry
from starlette.staticfiles import StaticFiles

name, spec, workers = sys.argv[1:]
registry, plugin = OperatorRegistry(), fop.get_plugin("@fixy/fixy")
assert not registry.list_errors(), registry.list_errors()

operator = registry.get_operator("@fixy/fixy/compute_fixy")
form = operator.resolve_input(ExecutionContext(request_params={"dataset_name": name})).type.properties
params = {field: each.default for field, each in form.items()} | {"spec": spec}
params["advanced"]["num_workers"] = int(workers)
foo.execute_operator(operator.uri, {"dataset": name}, params=params)

served = StaticFiles(directory=fo.config.plugins_dir, follow_symlink=True)
report = {
    "operators": [each.name for each in registry.list_operators(builtin=False)],
    "specs": form["spec"].type.values,
    "package": sys.modules["fiftyone_fixy"].__file__,
    "copies": [module for module in sys.modules if module.endswith("engine.spec")],
    "panel": served.lookup_path(plugin.js_bundle_server_path.removeprefix("/plugins/"))[0],
}
Path("report.json").write_text(json.dumps(report))
