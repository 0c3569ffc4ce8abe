"""One estimate of each object from all its witnesses. Findings, fixes and mended labels are views of it."""

from .adjusting import refit
from .estimate import Estimate, LabelFit
from .noise import Noise
from .presence import evidenced
from .priors import Priors
from .tracks import label_tracks
from .witnesses import read_witnesses

__all__ = ["Estimate", "LabelFit", "Noise", "Priors", "evidenced", "label_tracks", "read_witnesses", "refit"]
