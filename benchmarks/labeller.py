"""A simulated person at the Label view."""

from collections import Counter
from statistics import fmean

GRID = 24


class Labeller:
    """Answers with the true labels, and counts the clicks, keys and typed names that this takes in the page."""

    def __init__(self, learner, items):
        self.learner = learner
        self.truth = {str(item.path.absolute()): item.label for item in items}
        self.actions = 0

    def follow_suggestions(self):
        while not self.learner.pool_status().can_stop:
            self.step()

    def step(self):
        """Answer what the page would show next. Gives the group's class, or None for a grid of checks."""
        (first,) = self.learner.suggest(1)
        return self.check() if first.check else self.answer_group(first)

    def label_at_random(self, random):
        """One picture at a time: a key for each, and a typed name where the model's guess is wrong or absent."""
        pooled = list(self.learner.labels())
        first = random.sample(pooled, GRID)
        self.learner.relabel([one.id for one in first], labels=[self.truth[one.source] for one in first])
        self.actions += 2 * GRID
        while not self.learner.pool_status().can_stop:
            checks = self.learner.suggest(GRID, only_checks=True)
            self.actions += len(checks) + self.answer_each(checks)

    def answer_group(self, group):
        labels = {one.id: self.truth[one.source] for one in (group, *group.similar)}
        ((label, count),) = Counter(labels.values()).most_common(1)
        self.learner.relabel([id for id in labels if labels[id] == label], label)
        self.actions += len(labels) - count + 1 + (label != group.label)
        return label

    def check(self):
        """One key confirms the grid. Each wrong picture is unticked, and then named and confirmed."""
        self.actions += 1 + 3 * self.answer_each(self.learner.suggest(GRID, only_checks=True))

    def answer_each(self, checks):
        labels = [self.truth[check.source] for check in checks]
        self.learner.relabel([check.id for check in checks], labels=labels)
        return sum(check.label != label for check, label in zip(checks, labels, strict=True))

    def outcome(self):
        rest = [one for one in self.learner.labels() if one.by == "model"]
        accepted = [one.label == self.truth[one.source] for one in rest if one.accepted]
        return {
            "actions": self.actions,
            "by_person": self.learner.info().images,
            "accepted": len(accepted),
            "precision": round(fmean(accepted), 4) if accepted else None,
        }
