import re
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import fiftyone as fo
import fiftyone.plugins as fop
import pytest
import yaml
from fiftyone.operators.registry import OperatorRegistry

from fiftyone_fixy import FixyError, __version__, extensions
from fiftyone_fixy.app.install import install_plugin, manifest

CHECKOUT = Path(__file__).parent.parent.parent


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    monkeypatch.setattr(fo.config, "plugins_dir", str(tmp_path / "plugins"))
    return tmp_path / "plugins"


def test_the_manifest_package_and_changelog_agree():
    written, derived = yaml.safe_load((CHECKOUT / "fiftyone.yml").read_text()), manifest()
    for name in ("name", "version", "description", "fiftyone"):
        assert written[name] == derived[name]
    for name in ("operators", "panels"):
        assert sorted(written.get(name, [])) == sorted(derived[name])
    assert f"fiftyone{written['fiftyone']['version']}" in (CHECKOUT / "requirements.txt").read_text().split()
    assert re.search(r"^## (\S+)", (CHECKOUT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == __version__


def test_a_plugin_of_another_version_says_so_and_is_replaced_only_on_request(plugins):
    folder = install_plugin()
    assert install_plugin() == folder
    path = folder / "fiftyone.yml"
    path.write_text(path.read_text().replace(__version__, "0.0.1"))
    (error,) = OperatorRegistry().list_errors()
    assert "fixy install --overwrite" in error

    with pytest.raises(FixyError, match="--overwrite"):
        install_plugin()
    assert install_plugin(overwrite=True) == folder
    assert OperatorRegistry().list_errors() == []


def test_overwriting_a_linked_checkout_removes_only_the_link(plugins, tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    (checkout / "fiftyone.yml").write_text('{name: "@fixy/fixy", version: "0.0.1"}')
    plugins.mkdir()
    (plugins / "linked").symlink_to(checkout)
    install_plugin(overwrite=True)
    assert "0.0.1" in (checkout / "fiftyone.yml").read_text()
    assert fop.get_plugin("@fixy/fixy").version == __version__


def test_a_git_checkout_is_never_overwritten(plugins):
    folder = install_plugin()
    (folder / ".git").mkdir()
    with pytest.raises(FixyError, match="git checkout"):
        install_plugin(overwrite=True)
    assert (folder / ".git").is_dir()


def test_broken_and_clashing_extensions_are_named(monkeypatch):
    offers = {"math:pi": "good", "no_such_module:x": "broken", "math:e": "twice", "math:tau": "twice"}
    installed = EntryPoints(EntryPoint(name, value, extensions.SPECS) for value, name in offers.items())
    monkeypatch.setattr(extensions, "entry_points", installed.select)
    assert extensions.extension_names(extensions.SPECS) == ["broken", "good", "twice"]
    assert extensions.load_extension(extensions.SPECS, "good") == pytest.approx(3.14159)
    for name, cause in {"broken": "no_such_module", "twice": "Several", "math:pi": "No installed"}.items():
        with pytest.raises(FixyError, match=cause):
            extensions.load_extension(extensions.SPECS, name)
