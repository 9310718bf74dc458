"""Patterns in a judge's disagreements, put in a line each."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress
from statistics import quantiles

from spanscore._util.parallel import map_in_batches
from spanscore.metrics.refusal import ruling_on
from spanscore.model.results import CaseResult

LEAST_CASES = 3
LEAST_SHARE = 0.4
MOST_HABITS = 5


def habits(cases: list[CaseResult], judged: list[float], labelled: list[float]) -> list[str]:
    """A line for each kind of answer to which the judge keeps giving the same wrong level.

    A disagreement that one line explains is not counted for another.
    """
    verdicts = list(zip(judged, labelled, strict=True))
    totals = Counter(verdicts)
    unexplained = {at for at, (judge, label) in enumerate(verdicts) if judge != label}
    lines = list(_leaning([verdicts[at] for at in unexplained]))
    for kind, members in _kinds(cases):
        mistakes = Counter(verdicts[at] for at in members if at in unexplained)
        if not mistakes:
            continue
        [((judge, label), size)] = mistakes.most_common(1)
        share_here = size / len(members)
        share_elsewhere = (totals[judge, label] - size) / max(len(cases) - len(members), 1)
        if size >= LEAST_CASES and share_here >= max(LEAST_SHARE, 2 * share_elsewhere):
            lines.append(f"{kind}: {size} of {len(members)} judged {judge:g}, labelled {label:g}")
            unexplained -= {at for at in members if verdicts[at] == (judge, label)}
    # What is left is told by label, where it touches a quarter of the cases with that label.
    for (judge, label), size in Counter(verdicts[at] for at in sorted(unexplained)).most_common():
        total, alike = totals[judge, label], labelled.count(label)
        if size >= LEAST_CASES and 4 * total >= alike:
            lines.append(f"cases labelled {label:g}: {total} of {alike} judged {judge:g}")
    return lines[:MOST_HABITS]


def _leaning(mistakes: list[tuple[float, float]]) -> Iterator[str]:
    """A line if the judge's scores lie on one side of the labels more often than by chance."""
    above = sum(judge > label for judge, label in mistakes)
    below = len(mistakes) - above
    if (above - below) ** 2 > 4 * len(mistakes):  # two standard errors from an even split
        side, size = ("above", above) if above > below else ("below", below)
        yield f"leans one way: {size} of {len(mistakes)} disagreements are {side} the label"


def _kinds(cases: list[CaseResult]) -> Iterator[tuple[str, list[int]]]:
    """Each kind of answer with the places of its cases: refusals, each tag, long and short ones."""
    evidence = {at: case.evidence for at, case in enumerate(cases) if case.evidence}
    answers = {at: case.answer for at, case in evidence.items() if case.answer is not None}
    refused = map_in_batches(lambda at: ruling_on(evidence[at]).refused, [*answers], "Reading")
    refusals = set(compress(answers, refused))
    yield "refusals", sorted(refusals)
    tagged = defaultdict(list)
    for at, case in enumerate(cases):
        for tag in case.tags:
            tagged[f"tag {tag}"].append(at)
    yield from sorted(tagged.items())
    lengths = {at: len(answer) for at, answer in answers.items() if at not in refusals}
    if len(lengths) > 1:
        short, _, long = quantiles(lengths.values())
        yield "long answers", [at for at, length in lengths.items() if length > long]
        yield "short answers", [at for at, length in lengths.items() if length < short]
