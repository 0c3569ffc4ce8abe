"""Whatever the order of edits, renames, deletions, verdicts, audits, applies and reverts."""

import random

import fiftyone as fo
import pytest
from car_park import boxes, edit
from reviewed import audit

from fiftyone_fixy import FixyError, delete_results
from fiftyone_fixy.dataset.review.extent import samples_of
from fiftyone_fixy.dataset.review.verdicts import read_verdicts
from fiftyone_fixy.review import load_review
from fiftyone_fixy.scene import BoxRef

STEPS = 30


class Project:
    """Acts at random, and keeps what the labels would be if only people had touched them."""

    def __init__(self, dataset, seed):
        self.dataset, self.rng, self.field, self.audited = dataset, random.Random(seed), "ground_truth", True
        self.by_people = boxes(dataset)
        self.edits = {}  # (box id, attribute): value, for those made since the latest audit
        self.deleted, self.verdicts = set(), {}
        self.entangled = set()  # boxes that a person changed while a fix was on them

    def review(self):
        if not self.audited:
            self.audit()
        return load_review(self.dataset, auditor=self.rng.choice(["day", "night"]))

    def some_box(self):
        """Mostly one that a finding is about, or that a fix has drawn."""
        now = boxes(self.dataset, self.field)
        sample = self.dataset.skip(self.rng.randrange(len(self.dataset))).first()
        labels = sample[self.field].detections
        suspect = [
            label
            for label in labels
            if label.has_field("drawn_by") or label.get_attribute_value("fixy_issue", None)
        ]
        label = self.rng.choice(suspect if suspect and self.rng.random() < 0.7 else labels)
        if now[label.id] != self.by_people.get(label.id):
            self.entangled.add(label.id)
        return BoxRef(sample.id, self.field, label.id), label

    def edit_box(self):
        box, label = self.some_box()
        x, y, z = label.location
        name, value = self.rng.choice([("label", "van"), ("location", [x, y + 0.2, z]), ("occluded", True)])
        edit(self.dataset, box, **{name: value})
        self.edits[box.label_id, name] = value
        self.by_people.get(box.label_id, {})[name] = value

    def delete_box(self):
        box, _ = self.some_box()
        self.dataset.delete_labels(ids=[box.label_id], fields=self.field)
        self.deleted.add(box.label_id)

    def delete_sample(self):
        sample = self.dataset.skip(self.rng.randrange(len(self.dataset))).first()
        stored = str(
            self.dataset._sample_collection.find_one({"_id": sample._id}, [self.field, "fixy_applied"])
        )
        self.deleted |= {
            name for name in {*self.by_people, *(name for name, _ in self.edits)} if name in stored
        }
        self.verdicts = {name: own - {sample.id} for name, own in self.verdicts.items() if own != {sample.id}}
        self.dataset.delete_samples(sample)

    def rename(self):
        self.dataset.rename_sample_field(self.field, f"{self.field}2")
        self.field, self.audited = f"{self.field}2", False

    def delete_run(self):
        if self.dataset.has_run("fixy"):
            delete_results(self.dataset, verdicts="keep")
        self.audited = False

    def audit(self):
        if not self.audited:
            self.delete_run()
        audit(self.dataset, label_field=self.field)
        self.audited = True
        # This audit has seen these, so a confirmed fix may now replace them.
        self.edits = {}

    def decide(self):
        review = self.review()
        for entry in review.queue(3, verdicts=self.rng.choice(["unreviewed", None])):
            status = self.rng.choice(["confirmed"] * 4 + ["dismissed", "skipped"])
            if entry.applied and status != "skipped":
                with pytest.raises(FixyError, match="Revert it"):
                    review.decide(entry, status)
                continue
            verdict = review.decide(entry, status)
            self.verdicts[verdict.id] = samples_of(entry.finding) & set(self.dataset.values("id"))
            assert review.entry(entry).verdict == (
                status if status != "skipped" or entry.verdict == "unreviewed" else entry.verdict
            )

    def apply(self):
        for finding in self.review().apply_proposals().done:
            for proposal in finding.proposals:
                if proposal.target:  # an attribute that no audit reads does not save a confirmed duplicate
                    self.edits.pop((proposal.target.label_id, "occluded"), None)

    def revert(self):
        if self.dataset.has_field("fixy_applied") and self.dataset.count("fixy_applied"):
            load_review(self.dataset).revert_proposals()

    def check(self):
        now = boxes(self.dataset, self.field)
        assert self.deleted.isdisjoint(now)
        for (name, attribute), value in self.edits.items():
            assert name in self.deleted or now[name][attribute] == value
        assert read_verdicts(self.dataset, {}).keys() == self.verdicts.keys()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_no_human_edit_or_verdict_is_ever_lost(lot, seed):
    project = Project(lot, seed)
    weights = {"edit_box": 3, "delete_box": 1, "delete_sample": 0.4, "rename": 0.6, "delete_run": 0.4}
    weights |= {"audit": 1, "decide": 4, "apply": 4, "revert": 2}
    for action in ["decide", "apply", *project.rng.choices(list(weights), list(weights.values()), k=STEPS)]:
        getattr(project, action)()
        project.check()

    project.revert()
    project.check()
    now, settled = boxes(lot, project.field), project.by_people.keys() - project.deleted - project.entangled
    assert {name: now.get(name) for name in settled} == {name: project.by_people[name] for name in settled}
    assert now.keys() - project.by_people.keys() <= project.entangled
    shown = {verdict.id for entry in project.review().judged() for verdict in entry.verdicts}
    assert shown == project.verdicts.keys()
    assert isinstance(lot.first()[project.field], fo.Detections)
