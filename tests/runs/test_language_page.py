import re
from pathlib import Path

import pytest

from fiftyone_fixy import FixyError

PAGE = Path(__file__).parents[2] / "docs" / "language.md"


def test_the_examples_run_and_the_graph_explains_the_finding(small_demo):
    page = {"dataset": small_demo}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), page)

    finding, explained = page["finding"], page["scores"].evidence(0)
    assert "VolumeDistribution" in [evidence.name for evidence in explained]
    assert [e.contribution for e in explained] == pytest.approx([e.contribution for e in finding.evidence])
    assert sorted(small_demo.list_runs()) == ["mine", "overlap", "plain"]
    for scene, kind, cause in [("nowhere", finding.kind, "no scene"), (finding.scene, "ghost", "no rule")]:
        with pytest.raises(FixyError, match=cause):
            page["results"].graph(scene, kind, spec=page["spec"])
