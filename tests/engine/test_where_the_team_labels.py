"""The area to label: as the user states it on the map, and as the labels show it."""

import json

import pytest
import shapely
from scipy.special import logit
from street import Street, audit, findings

from fiftyone_fixy import FixyError
from fiftyone_fixy.engine import Settings
from fiftyone_fixy.scene.counts import AuditCount

CORNERS = [(0, -12), (30, -12), (30, 12), (0, 12)]
POLYGON = shapely.Polygon(CORNERS)
FEATURES = {
    "type": "FeatureCollection",
    "features": [{"type": "Feature", "geometry": POLYGON.__geo_interface__}],
}


def two_missed(**options):
    return Street(ego_mps=8, **options).park(12).add(22, 0, labelled=()).add(40, 0, labelled=())


@pytest.mark.parametrize("region", [CORNERS, POLYGON, FEATURES, json.dumps(FEATURES), {"street": CORNERS}])
def test_a_map_region_stays_put_while_the_ego_moves(region):
    assert len(findings(two_missed(), 0.5)) == 2
    (finding,) = findings(two_missed(), 0.5, map_region=region)
    assert finding.location[0] + 8 * finding.time_s == pytest.approx(22, abs=0.5)
    stored = json.loads(json.dumps(Settings(map_region=region).map_region))
    assert Settings(map_region=stored).map_region == stored


def test_a_map_region_comes_from_a_file_or_the_guideline(tmp_path):
    (tmp_path / "area.geojson").write_text(json.dumps(FEATURES), "utf-8-sig")
    (tmp_path / "rules.yaml").write_text(f"map_region:\n  street: {json.dumps(CORNERS)}")
    assert len(findings(two_missed(), 0.5, map_region=tmp_path / "area.geojson")) == 1
    assert len(findings(two_missed(), 0.5, guideline=tmp_path / "rules.yaml")) == 1


@pytest.mark.parametrize(
    "region",
    [
        [(0, 0), (1, 1)],
        [(0, 0), (9, 9), (9, 0), (0, 9)],
        shapely.Point(0, 0),
        "no.geojson",
        {},
        3,
        {"type": "x"},
    ],
)
def test_what_is_no_area_is_refused(region):
    with pytest.raises(FixyError, match="map_region"):
        Settings(map_region=region)


def test_a_map_region_that_cannot_be_the_drives_is_refused():
    with pytest.raises(FixyError, match="longitude"):
        audit(two_missed(), map_region=[(8.40, 49.01), (8.41, 49.01), (8.41, 49.02)])
    with pytest.raises(FixyError, match="poses"):
        audit(two_missed(poses=False), map_region=CORNERS)


def test_what_an_inferred_range_hides_is_counted_unless_the_user_states_it():
    street = Street().park(12)
    for number in range(8):
        street.add(70 + 8 * (number // 2), 6 if number % 2 else -6, labelled=(), confidence=0.9)
    assert audit(street)[0].counts[AuditCount.SET_ASIDE] > 100
    assert AuditCount.SET_ASIDE not in audit(street, max_range_m=60)[0].counts


def test_an_object_far_from_every_label_ranks_below_one_beside_the_road():
    street = Street(frames=6, ego_mps=8).park(24).add(60, 45).add(60, -45)
    street.add(30, 10, labelled=()).add(30, 32, labelled=())
    by_the_road, in_a_yard = sorted(findings(street), key=lambda finding: finding.location[1])
    assert logit(by_the_road.score) > logit(in_a_yard.score) + 0.5 and by_the_road.score > 0.5
