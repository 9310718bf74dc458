"""A judge's findings on sentences, held to what can be checked without a judge."""

from collections.abc import Sequence
from statistics import fmean

from spanscore.judge.questions import Material, other_tool_results
from spanscore.judge.replies import SentenceReview
from spanscore.model.case import Case
from spanscore.model.outcome import Judgement, Scored
from spanscore.text.answers.claims import makes_no_claim, must_be_a_claim


def verdicts_on(
    case: Case,
    material: Material,
    findings: dict[int, SentenceReview],
    refusal_phrases: tuple[str, ...],
) -> list[Judgement]:
    """A verdict on each sentence that the judge was shown, from its findings by number.

    The judge decides what is supported. Its view of what is a claim is overruled in plain cases.
    """
    # The judge numbers the passages and, after them, the tools' results.
    passages = len(case.passages or ())
    documents = range(0) if case.is_unsplit else range(1, passages + 1)
    calls = dict(enumerate(other_tool_results(case).values(), passages + 1))
    verdicts = []
    for number, sentence in enumerate(material.sentences or (), 1):
        finding = findings[number]
        # "No claim" is an easy way out for a judge, so it must be believable.
        is_claim = finding.claim or finding.verdict == "contradicted" or must_be_a_claim(sentence)
        holds = None
        if is_claim and not makes_no_claim(sentence, refusal_phrases):
            holds = finding.verdict == "supported" and bool(material.passages)
        support = dict.fromkeys(finding.passages if holds else ())
        verdicts.append(
            Judgement(
                holds,
                sentence,
                next(iter(support), None),
                finding.reason,
                documents=tuple(each for each in support if each in documents and len(support) > 1),
                calls=tuple(calls[each] for each in support if each in calls),
                contradicted=holds is False and finding.verdict == "contradicted",
            )
        )
    return verdicts


def supported_share(verdicts: Sequence[Judgement]) -> Scored | None:
    """The share of the claims that hold, or None where no sentence is a claim."""
    claims = [verdict.holds for verdict in verdicts if verdict.holds is not None]
    return Scored(fmean(claims), verdicts=tuple(verdicts)) if claims else None
