"""Jobs pause Python's garbage collector, and must leave it as the user's program had it."""

import gc

import pytest

from fiftyone_fixy.collector import collector_paused


@pytest.mark.parametrize("enabled", [True, False])
def test_pauses_that_overlap_as_in_two_threads_end_with_the_last(enabled):
    first, second = collector_paused(), collector_paused()
    gc.enable() if enabled else gc.disable()
    try:
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert not gc.isenabled()
        second.__exit__(None, None, None)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
