"""Doubts about a candidate whose spans do not show which passages its model read.

Its retrieval scores then rest on a list, and would hold even if the passages never reached the
prompt.
"""

from collections.abc import Iterator

from spanscore.diagnose.answer import was_declined
from spanscore.gating.decision import Finding
from spanscore.gating.evidence import GateEvidence
from spanscore.gating.pairing import Pairing
from spanscore.model.case import Case
from spanscore.model.results import CaseResult
from spanscore.text.wording import count

SHRUNK = 0.8  # of the baseline's input tokens
_CALLS = ("proven", "guessed")  # the writers that are traced model calls


def doubts_about_prompts(evidence: GateEvidence) -> Iterator[Finding]:
    """No verdict if the generator's spans were lost, and a warning if unseen prompts shrank."""
    pairing = evidence.pairing
    lost = _lost_generators(pairing)
    if lost > evidence.settings.max_unscored * len(evidence.candidate.cases):
        reason = (
            f"In {count(lost, 'case')}, the baseline has the generator's span and the candidate"
            " has none, so nothing shows which passages it read. Trace the model again or, if the"
            " change is meant, accept the candidate."
        )
        yield Finding("inconclusive", reason)
    if sum(map(_shrank_unseen, pairing.before, pairing.after)) > len(pairing.ids) / 2:
        reason = (
            "The prompts shrank, though the retriever lists as many documents, and no span shows"
            " which of them the generator read. Record the prompt, or the list after any cut."
        )
        yield Finding("warn", reason)


def unconfirmed_cases(pairing: Pairing) -> int:
    """The number of the candidate's cases whose documents no prompt confirms.

    A list that the pipeline itself returned is believed, unless the baseline had the model's spans.
    """
    unconfirmed = 0
    for old, new in zip(pairing.before, pairing.after, strict=True):
        was, now = old.evidence, new.evidence
        if now and now.documents_assumed:
            unconfirmed += 1
        elif was and now and was.model_calls and now.documents:
            unconfirmed += now.writer == "untraced" or now.candidates is None
    return unconfirmed


def _lost_generators(pairing: Pairing) -> int:
    """The number of cases that found passages and answered, and whose writer is no longer traced.

    A pipeline may skip its model in order to decline or, if it still traces that model elsewhere,
    to pass on a passage as it stands. Neither counts.
    """
    traces_some = any(case.evidence and case.evidence.writer in _CALLS for case in pairing.after)
    lost = 0
    for old, new in zip(pairing.before, pairing.after, strict=True):
        was, now = old.evidence, new.evidence
        if was and now and not now.error and _lost_its_writer(was, now):
            lost += not ((traces_some and now.writer == "passage") or was_declined(now, new.scores))
    return lost


def _lost_its_writer(was: Case, now: Case) -> bool:
    """Whether the spans show less of who wrote the answer than they did.

    Heavy editing of a reply hides its writer too. So a guess counts only if a call has gone, as
    does any loss against a baseline that does not say.
    """
    has_fewer_calls = (now.model_calls or 0) < (was.model_calls or 0)
    if now.writer in ("untraced", "passage"):
        return was.writer in _CALLS or (was.writer is None and has_fewer_calls)
    return (was.writer, now.writer) == ("proven", "guessed") and has_fewer_calls


def _shrank_unseen(old: CaseResult, new: CaseResult) -> bool:
    """Whether a case's documents are unconfirmed, and as many as before for far fewer tokens."""
    was, now = old.evidence, new.evidence
    if not (was and now and now.documents_assumed and was.usage and now.usage):
        return False
    has_as_many = len(now.documents or ()) >= len(was.documents or ())
    return has_as_many and _input_tokens(now) < SHRUNK * _input_tokens(was)


def _input_tokens(case: Case) -> int:
    return sum(call.input_tokens for call in case.usage or ())
