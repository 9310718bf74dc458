"""Marking each case with what only the whole run shows, so that a metric needs just one case.

`read_case` does the work on one answer's text, and so runs in the workers.
`mark_cases` counts those readings, and goes back to a case only where the counts point to it.
"""

from collections.abc import Sequence

from msgspec import Struct, structs

from spanscore._util.parallel import map_in_batches
from spanscore.metrics.boilerplate import answer_phrases, find_boilerplate
from spanscore.metrics.citation_style import Numbering, cites_by_id, read_numbering
from spanscore.metrics.stock_replies import find_stock_replies, reply_key
from spanscore.model.case import Case, Run


class AnswerReading(Struct, frozen=True, array_like=True):
    """What the survey needs of one case. It does not depend on the case's marks."""

    reply: str | None
    phrases: frozenset[str]
    numbering: Numbering | None


def survey(run: Run) -> Run:
    """The run with `stock_reply`, `boilerplate` and `cites_by_id` set on its cases."""
    if not any(case.answer for case in run.cases):  # as where a pipeline only retrieves
        return run
    readings = map_in_batches(read_case, run.cases, "Reading answers")
    return structs.replace(run, cases=mark_cases(run.cases, readings))


def read_case(case: Case) -> AnswerReading:
    return AnswerReading(reply_key(case), answer_phrases(case), read_numbering(case))


def mark_cases(cases: Sequence[Case], readings: Sequence[AnswerReading]) -> list[Case]:
    """A whole run's cases with their marks. One whose marks were already right is not copied."""
    stock = find_stock_replies(cases, [reading.reply for reading in readings])
    boilerplate = find_boilerplate(cases, [reading.phrases for reading in readings])
    by_id = cites_by_id(cases, [reading.numbering for reading in readings])
    marked = []
    for place, (case, reading) in enumerate(zip(cases, readings, strict=True)):
        is_stock, phrases = place in stock, tuple(sorted(reading.phrases & boilerplate))
        if (case.stock_reply, case.boilerplate, case.cites_by_id) != (is_stock, phrases, by_id):
            case = structs.replace(
                case, stock_reply=is_stock, boilerplate=phrases, cites_by_id=by_id
            )
        marked.append(case)
    return marked
