"""One cause for each failing case: the earliest stage that explains it."""

from collections.abc import Mapping

from spanscore.diagnose.answer import answer_cause, is_right, is_unsupported, was_declined
from spanscore.diagnose.context import context_cause, lacking_facts
from spanscore.diagnose.tools import misconduct, trajectory_cause
from spanscore.model.case import Case


def diagnose(case: Case, scores: Mapping[str, float | None]) -> str | None:
    """A key of CAUSES, or None where nothing shows that the case went wrong."""
    if not case.found:
        return "not_traced"
    # A loop often ends in a crash at the step limit, so it comes first.
    cause = misconduct(case, scores) or ("crashed" if case.error else None)
    return cause or trajectory_cause(case, scores) or _rag_cause(case, scores)


def _rag_cause(case: Case, scores: Mapping[str, float | None]) -> str | None:
    """The fault in the context if it fell short, and otherwise the fault in the answer."""
    declined = was_declined(case, scores)
    if case.gold.answerable is False and declined is False and not scores.get("broken_answer"):
        return "answered_unanswerable"
    if case.gold.answerable is False:
        return answer_cause(case, scores, declined=declined, sufficient=False)

    lacking = lacking_facts(case, scores)
    sufficient = scores.get("context_recall") == 1 if lacking is None else not lacking
    if sufficient:
        # The facts may be only in a retriever's list, of which no prompt shows what was passed on.
        was_read = not case.documents_assumed or case.context is not None
        return answer_cause(case, scores, declined=declined, sufficient=was_read)

    cause = context_cause(case, lacking or [], scores)
    if cause is None:
        return answer_cause(case, scores, declined=declined, sufficient=False)
    if case.answer is None or declined or cause == "fact_cut":
        return cause
    unaided = is_right(case, scores) and is_unsupported(case, scores, lacking or [])
    return "right_without_support" if unaided else cause
