"""Which samples and boxes a finding concerns."""

from collections import Counter

from ...scene import Finding

MAX_SUSPECTS_A_FRAME = 4  # with more, a finding is about a frame or a drive, not about one object
RUINED_DRIVE, RUINED_FRAME = "bad_scene", "bad_frame"


def samples_of(finding: Finding) -> set[str]:
    """Every sample that a labeller has to visit."""
    return {finding.sample_id, *(each.sample_id for each in finding.boxes + finding.proposals)}


def concerns_many(finding: Finding) -> bool:
    """Whether it is about a frame or a drive, and not about one object."""
    counts = Counter((box.sample_id, box.field) for box in finding.boxes)
    counts.update((proposal.sample_id, "") for proposal in finding.proposals)
    many = max(counts.values(), default=0) > MAX_SUSPECTS_A_FRAME
    return many or finding.kind in (RUINED_DRIVE, RUINED_FRAME)
