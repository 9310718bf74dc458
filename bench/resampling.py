"""Statistics for holding scores against labels, written apart from the product's own."""

import numpy as np
from scipy.stats import rankdata

RESAMPLES = 1000


def auc(labels, scores):
    """The chance that a good case scores above a bad one, with ties counting half."""
    labels = np.asarray(labels, bool)
    good, ranks = labels.sum(), rankdata(scores)
    return (ranks[labels].sum() - good * (good + 1) / 2) / (good * (len(labels) - good))


def balanced_accuracy(labels, verdicts):
    return (verdicts[labels].mean() + (~verdicts[~labels]).mean()) / 2


def kappa(labels, verdicts):
    by_chance = labels.mean() * verdicts.mean() + (~labels).mean() * (~verdicts).mean()
    return ((labels == verdicts).mean() - by_chance) / (1 - by_chance)


def with_interval(statistic, groups, *columns, style=".2f"):
    """A statistic of some columns, with a 95% bootstrap interval that resamples whole groups."""
    groups, columns = np.asarray(groups), [np.asarray(column) for column in columns]
    members = [np.flatnonzero(groups == group) for group in dict.fromkeys(groups)]
    rng, values = np.random.default_rng(0), []
    for picks in rng.integers(len(members), size=(RESAMPLES, len(members))):
        drawn = np.concatenate([members[at] for at in picks])
        values.append(statistic(*(column[drawn] for column in columns)))
    low, high = np.quantile(values, [0.025, 0.975])
    return f"{statistic(*columns):{style}} [{low:{style}}, {high:{style}}]"
