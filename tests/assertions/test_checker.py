import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import boxes, car, check, from_pattern

from fiftyone_fixy import FixyError
from fiftyone_fixy.assertions import Add, Checker, Drop, Hit, Outputs, appear, assertion, flicker


def test_a_function_may_answer_in_any_form():
    def number(window):
        return 3

    def truth(window):
        return np.bool_(True)

    def for_each(window):
        return window.now.output.box[:, 0] > 20

    def hits(window):
        yield from (Hit(0.5, [0]), Hit(0.25, [1]), Hit(0))

    def edit(window):
        return Drop(0)

    def nothing(window):
        return None

    (report,) = check([number, truth, for_each, hits, edit, nothing], [boxes(car(10), car(30))])
    assert report.severity == {"number": 3, "truth": 1, "for_each": 1, "hits": 0.75, "edit": 1, "nothing": 0}
    assert [list(hit.rows) for hit in report.hits] == [[], [], [1], [0], [1], [0]]


def test_a_window_holds_the_inputs_and_outputs_that_were_asked_for():
    seen = {}

    @assertion(before_s=0.2, after_s=0.1)
    def spy(window):
        seen[window.now.input] = "".join(window.inputs), len(window.outputs)

    check([spy, flicker()], from_pattern("#####"), input="abcde")
    assert seen == {"a": ("ab", 2), "b": ("abc", 3), "c": ("abcd", 4), "d": ("bcde", 4), "e": ("cde", 3)}


def scribble(window):
    window.now.output.box[:] = 0


@pytest.mark.parametrize(
    "broken",
    [
        lambda window: 1 / 0,
        lambda window: -1,
        lambda window: float("nan"),
        lambda window: "high",
        lambda window: [1, 2, 3],
        lambda window: Drop(9),
        lambda window: Add("car", [1, 2]),
        scribble,
    ],
)
def test_one_that_raises_is_named_and_stops_no_other(broken):
    checker = Checker([assertion(broken, name="mine"), flicker()])
    reports = [r for n, output in enumerate(from_pattern("#.#")) for r in checker.step(output, n / 10)]
    reports += checker.flush()
    assert [report.severity for report in reports] == [{"mine": None, "flicker": s} for s in (0, 1, 0)]
    assert list(checker.errors) == ["mine"]
    assert checker.errors["mine"].startswith("raised on 3 of 3 frames")
    assert checker.rates == {"mine": 0, "flicker": 1 / 3}


def test_memory_is_bounded_and_reports_come_after_the_stated_delay():
    checker, random = Checker([flicker(), appear()]), np.random.default_rng(0)
    for n in range(400):
        reports = checker.step(boxes(car(*random.uniform(-500, 500, 2))), n / 10)
        assert [report.frame.number for report in reports] == ([n - 11] if n >= 11 else [])
        assert len(checker._frames) <= 23
    assert checker.delay_s == pytest.approx(1.1)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0.05, 0.1, 0.3, 0.55, 2.0])), max_size=30))
def test_a_longer_history_changes_no_verdict(steps):
    @assertion(before_s=100, after_s=100)
    def patient(window):
        return 0

    outputs = [boxes(*[car(10)] * present) for present, _ in steps]
    times = np.cumsum([step for _, step in steps]).tolist()
    prompt, late = (check([flicker(), appear(), *more], outputs, times=times) for more in ([], [patient]))
    assert [r.frame.number for r in prompt] == list(range(len(steps)))
    assert [r.severity | {"patient": 0} for r in prompt] == [r.severity for r in late]


def test_bad_streams_are_refused():
    checker = Checker([flicker()])
    checker.step(boxes(car(10)), 5.0)
    with pytest.raises(FixyError, match="must rise"):
        checker.step(boxes(), 5.0)
    with pytest.raises(FixyError, match="all 2D or all 3D"):
        checker.step(boxes([0, 0, 1, 1]), 6.0)
    with pytest.raises(FixyError, match="finite"):
        Outputs(["car"], [[0, 0, 0, 1]])
    with pytest.raises(FixyError, match="two assertions"):
        Checker([flicker(), flicker(1.0)])
    with pytest.raises(FixyError, match="give it a name"):
        Checker([lambda window: 0])
