"""Whether the context is about the question, for gold rows that list no facts to look for."""

from spanscore.metrics.registry import metric
from spanscore.model.case import Case
from spanscore.model.outcome import Outcome, Scored, Skipped
from spanscore.text.answers.words import content_of, findable_in


@metric(optional=True, drop=0.2, stands_in_for="context_sufficiency", reads=("answerable",))
def question_coverage(case: Case) -> Outcome:
    """Share of the question's content words and figures that the context holds.

    It needs no gold facts, and falls when the right ids reach the generator with the wrong text or
    with little of it. It is skipped where it cannot tell: for unanswerable questions, follow-up
    turns, crashes, cases without retrieval, and a context whose text is not recorded.
    """
    if case.gold.answerable is False:
        return Skipped("the question is unanswerable")
    if case.history:
        return Skipped("a follow-up question may not name its subject")
    if case.error:
        return Skipped("the pipeline crashed")
    passages = case.passages
    if passages is None:
        return Skipped("the run does not record the text of the context")
    if not passages or (case.tool_calls and not case.documents):
        return Skipped("nothing was retrieved")
    question = content_of(case.gold.query)
    if not question:
        return Skipped("the question has no content words")
    return Scored(1 - len(question.without(*map(findable_in, passages))) / len(question))
