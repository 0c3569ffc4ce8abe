"""The review panel's operators. The panel itself is the JavaScript in `panel/`."""

from .operators import ApplyProposals, ExportConfirmed, OpenReviewWorkspace
from .requests import ReviewRequest

OPERATORS: list[type] = [ReviewRequest, OpenReviewWorkspace, ExportConfirmed, ApplyProposals]
