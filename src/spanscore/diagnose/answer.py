"""What the judge's scores, or else the answer's own words and figures, say about an answer."""

import re
from collections.abc import Mapping

from spanscore.metrics.refusal import ruling_on
from spanscore.metrics.sources import answer_prose
from spanscore.model.case import Case
from spanscore.text.answers.words import content_of
from spanscore.text.facts.search import holds_fact
from spanscore.text.figures import figure_values, find_figures

Scores = Mapping[str, float | None]

RIGHT, PARTLY_RIGHT = 0.75, 0.5  # on the rubric of answer_correctness
UNGROUNDED = 0.25  # of answer_grounding, which a free rewording alone seldom falls to

_UNIT_BEFORE = re.compile(r"[$€£¥₹] ?$")
_UNIT_AFTER = re.compile(r" ?(?:[%$€£¥₹]|[^\W\d]{3,})")


def was_declined(case: Case, scores: Scores) -> bool | None:
    """Whether the answer is a refusal, or None if that cannot be told.

    The refusal metrics come first: they know the user's phrases, and may have asked a judge.
    """
    for metric, score_of_a_refusal in (
        ("false_refusal", 1),
        ("refusal_rate", 1),
        ("missed_refusal", 0),
    ):
        if scores.get(metric) is not None:
            return scores[metric] == score_of_a_refusal
    applies = {True: "false_refusal", False: "missed_refusal", None: "refusal_rate"}
    if case.answer is None or applies[case.gold.answerable] in scores:
        return None
    return ruling_on(case).refused


def answer_cause(
    case: Case, scores: Scores, *, declined: bool | None, sufficient: bool
) -> str | None:
    """The fault in an answer whose context is known to be sufficient, or not known to be short."""
    if scores.get("broken_answer"):
        return "broken_answer"
    if _is_below(scores, "consistency", 1):
        return "inconsistent"
    if case.gold.answerable and declined:
        return "refused" if sufficient else "refused_stage_unknown"
    if case.gold.answerable is not False and not declined and _is_wrong(case, scores):
        return "wrong_answer" if sufficient else "wrong_stage_unknown"
    if _is_below(scores, "faithfulness", 1):
        baseless = not sufficient and scores["faithfulness"] == 0 and is_right(case, scores)
        return "right_without_support" if baseless else "unsupported_claim"
    if _is_below(scores, "goal_completion", RIGHT):
        return "goal_not_met"
    return None if declined else _cause_from_words(case, scores)


def _cause_from_words(case: Case, scores: Scores) -> str | None:
    """What `answer_grounding` and `answer_match` show, where no judge has looked instead."""
    is_judged = scores.get("faithfulness") is not None
    if not is_judged and _is_below(scores, "answer_grounding", UNGROUNDED) and case.passages:
        cause = "unsupported_claim"
    elif scores.get("answer_match") == 0:
        cause = "unlike_reference"
    else:
        return None
    return None if is_right(case, scores) else cause


def is_right(case: Case, scores: Scores) -> bool:
    """Whether the answer is known to be right.

    Where no judge settles it, it is if it states every gold fact, or every figure in them.
    """
    correctness = scores.get("answer_correctness")
    if correctness is not None and correctness != PARTLY_RIGHT:
        return correctness >= RIGHT
    answer, facts = answer_prose(case), case.gold.gold_facts
    stated = figure_values(answer) - figure_values(case.gold.query)
    return bool(facts) and all(
        _has_figures_of(fact, stated) or holds_fact(answer, fact) for fact in facts
    )


def is_unsupported(case: Case, scores: Scores, lacking: list[str]) -> bool:
    """Whether the context has nothing from which the lacking facts could have been read."""
    if (faithfulness := scores.get("faithfulness")) is not None:
        return faithfulness < 1
    in_context = figure_values(" ; ".join(case.passages or ()))
    return not all(_has_figures_of(fact, in_context) for fact in lacking)


def _has_figures_of(fact: str, figures: frozenset[str]) -> bool:
    """Whether a fact has any figures, and all of them are among these."""
    wanted = figure_values(fact)
    return bool(wanted) and wanted <= figures


def _is_wrong(case: Case, scores: Scores) -> bool:
    """Whether the answer is known to be wrong. A mere difference in wording never shows that."""
    if scores.get("answer_correctness") is not None:
        return not is_right(case, scores)
    if _is_below(scores, "answer_relevancy", 0.5):
        return True
    if scores.get("answer_match") == 0 and scores.get("answer_grounding") == 0:
        return True
    return scores.get("answer_match") != 1 and _gives_another_figure(case)


def _gives_another_figure(case: Case) -> bool:
    """Whether the answer has none of the expected figures, and another one in the same unit."""
    gold, answer = case.gold, answer_prose(case)
    expected = " ; ".join(gold.gold_facts or gold.reference_answers)
    if not figure_values(expected):
        return False
    stated = figure_values(answer)
    if not stated or stated & figure_values(expected):
        return False
    stated -= figure_values(gold.query)
    if not stated or stated & figure_values(" ; ".join(gold.reference_answers)):
        return False
    return bool(_units(answer) & _units(expected))


def _is_below(scores: Scores, metric: str, limit: float) -> bool:
    score = scores.get(metric)
    return score is not None and score < limit


def _units(text: str) -> set[str]:
    """The stems of the currency signs before a text's figures, and of the words after them."""
    units: set[str] = set()
    for figure in find_figures(text):
        before = _UNIT_BEFORE.search(text, max(figure.start - 2, 0), figure.start)
        if unit := before or _UNIT_AFTER.match(text, figure.end):
            units |= content_of(unit[0]).words
    return units
