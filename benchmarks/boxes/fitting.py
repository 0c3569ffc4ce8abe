"""Fits the network of `checks.boxes.odds` to marked deviations."""

import json

import numpy as np
from sklearn.neural_network import MLPClassifier

from fiftyone_fixy.checks.boxes.odds import WEIGHTS_FILE, Network, squashed

UNITS, PENALTY = 20, 15.0
PRIOR_SHIFT = -0.5
"""In log odds: real deliveries have fewer bad tracks than the corrupted ones."""


def inputs_of(table):
    return {name: table[name].to_numpy() for name in table if "." in name}


def fit_network(table):
    inputs = squashed(inputs_of(table))
    low, high = np.quantile(inputs, [0.001, 0.999], axis=0)
    inputs = inputs.clip(low, high)
    usual, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    fitted = MLPClassifier((UNITS,), "tanh", solver="lbfgs", alpha=PENALTY, max_iter=400, random_state=0)
    fitted.fit((inputs - usual) / scale, table[["confirmed", "helps"]].to_numpy())
    (hidden, output), (hidden_bias, output_bias) = fitted.coefs_, fitted.intercepts_
    return Network(low, high, usual, hidden / scale[:, None], hidden_bias, output, output_bias + PRIOR_SHIFT)


def save(network, table):
    arrays = {name: values.round(4).tolist() for name, values in vars(network).items()}
    WEIGHTS_FILE.write_text(json.dumps({"inputs": sorted(inputs_of(table)), "network": arrays}) + "\n")
