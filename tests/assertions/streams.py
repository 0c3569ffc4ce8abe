"""Small streams of outputs for the tests."""

import numpy as np

from fiftyone_fixy.assertions import Checker, Outputs


def car(x, y=0.0):
    return [x, y, -1.0, 4.2, 1.8, 1.5, 0.0]


def patch(x, y=0.4):
    return [x, y, 0.1, 0.15]


def boxes(*shapes, width=7, **columns):
    return Outputs(
        ["car"] * len(shapes), np.reshape(shapes, (len(shapes), -1 if shapes else width)), **columns
    )


def from_pattern(pattern, flat=False, fps=10):
    """One moving object, present where the pattern has a "#"."""
    make = (lambda t: patch(0.2 + 0.05 * t)) if flat else (lambda t: car(10 + 5 * t))
    return [boxes(*[make(n / fps)] * (mark == "#"), width=4 if flat else 7) for n, mark in enumerate(pattern)]


def check(assertions, outputs, fps=10, times=None, **columns):
    checker = Checker(assertions)
    reports = []
    for n, output in enumerate(outputs):
        extra = {name: values[n] for name, values in columns.items()}
        reports += checker.step(output, times[n] if times else n / fps, **extra)
    reports += checker.flush()
    assert checker.errors == {}
    return reports


def fired(reports):
    return "".join("!" if report.hits else "." for report in reports)


def edits(report):
    return [edit for hit in report.hits for edit in hit.edits]
