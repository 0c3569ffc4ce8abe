"""From a deviation's measures to two chances: that an auditor confirms it, and that its fix helps.

The measures are in units of the tolerances learned from the user's data, so one small network serves every
dataset. `benchmarks/boxes/train.py` fits it, with scikit-learn, on simulated mistakes in real labels.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ...geometry import NDArrayFloat

WEIGHTS_FILE = Path(__file__).with_name("odds.json")


def squashed(inputs: dict[str, NDArrayFloat]) -> NDArrayFloat:
    """(m, k) with the columns in order of name, and long tails drawn in."""
    return np.arcsinh(np.column_stack([inputs[name] for name in sorted(inputs)]))


@dataclass(frozen=True)
class Network:
    """One hidden layer of h units over k inputs."""

    low: NDArrayFloat  # (k,) inputs are held to the range seen in training
    high: NDArrayFloat
    usual: NDArrayFloat  # (k,) and measured from their mean
    hidden: NDArrayFloat  # (k, h)
    hidden_bias: NDArrayFloat
    output: NDArrayFloat  # (h, 2)
    output_bias: NDArrayFloat

    def log_odds(self, inputs: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat]:
        """(m, 2) of being confirmed and of helping, and (m, k) each input's part in the first.

        The parts add up to its distance from the log odds of a usual deviation.
        """
        apart = inputs.clip(self.low, self.high) - self.usual
        pushed = apart @ self.hidden + 1e-12
        active = np.tanh(self.hidden_bias + pushed)
        slope = (active - np.tanh(self.hidden_bias)) / pushed
        return active @ self.output + self.output_bias, apart * ((slope * self.output[:, 0]) @ self.hidden.T)


@cache
def network() -> Network:
    stored = json.loads(WEIGHTS_FILE.read_text())
    return Network(**{name: np.array(values) for name, values in stored["network"].items()})
