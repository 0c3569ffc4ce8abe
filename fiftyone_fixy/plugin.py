"""The file that FiftyOne runs to load the plugin.

FiftyOne runs it under a name of its own. Importing the rest relative to that would make a second copy
of every class, which users' features, stored runs and worker processes would not recognise. So the
package is always imported as `fiftyone_fixy`: the installed one, or else the one in the plugin's folder.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

PACKAGE = "fiftyone_fixy"


def register(plugin: Any) -> None:
    manifest = plugin.plugin_definition
    if find_spec(PACKAGE) is None:
        sys.path.append(manifest.directory)
    version = import_module(PACKAGE).__version__
    if version != manifest.version:
        raise ImportError(
            f"The plugin in {manifest.directory} is version {manifest.version}, but the installed "
            f"fiftyone-fixy is {version}. Run `fixy install --overwrite` to bring the plugin in line."
        )
    for operator in import_module(f"{PACKAGE}.app").OPERATORS:
        plugin.register(operator)
