"""The candidates: a trial's lists of passages taken together."""

from collections import defaultdict

from spanscore.dialects.step import Passage, Step, StepKind
from spanscore.join.extract.known import Finding, Known
from spanscore.join.timeline import TimedList, encloses
from spanscore.model.unknown import Unknown

NO_RETRIEVAL = Unknown(
    'no span lists retrieved documents. Return them as contexts, or see "Trace the retriever" in '
    "docs/guides/trace-a-pipeline.md."
)


class PassageDetails:
    """All that a trial's lists say of each passage: one may have its text, another its source."""

    def __init__(self, lists: list[TimedList], length_limits: set[int]):
        self._limits = length_limits
        self._by_id: defaultdict[str, list[Passage]] = defaultdict(list)
        self._by_text: defaultdict[str, list[Passage]] = defaultdict(list)
        self._completed: dict[Passage, Passage] = {}
        distinct = {listed.passages.items for listed in lists}
        self._has_nothing_to_add = len(distinct) < 2 and not length_limits
        if not self._has_nothing_to_add:
            for passage in dict.fromkeys(p for listed in lists for p in listed.passages.items):
                if passage.id:
                    self._by_id[passage.id].append(passage)
                if passage.text:
                    self._by_text[passage.text].append(passage)

    def completed(self, passages: tuple[Passage, ...]) -> list[Passage]:
        """Return passages with the ids, texts and labels that other lists give them."""
        if self._has_nothing_to_add:
            return list(passages)
        for passage in passages:
            if passage not in self._completed:
                self._completed[passage] = self._complete(passage)
        return [self._completed[passage] for passage in passages]

    def _complete(self, passage: Passage) -> Passage:
        """Fill in a passage from those with its id or its text, where they do not conflict."""
        name, text = passage.id, passage.text
        same = self._by_id[name] if name else []
        same_text = self._by_text[text] if text else []
        if len(same) < 2 and len(same_text) < 2 and not self._limits:
            return passage
        if text is None:
            texts = {other.text for other in same if other.text}
            text = texts.pop() if len(texts) == 1 else None
        elif name is None:
            fitting = [other for other in same_text if not _labels_disagree(passage, other)]
            names = {other.id for other in fitting if other.id}
            same = fitting if len(names) < 2 else []
            name = names.pop() if len(names) == 1 else None
        elif not passage.labels and len(same_text) == 2:
            same = [*same_text, *same]  # A store and a framework each have their own id for it.
        labels = dict(pair for other in (*same, passage) for pair in other.labels)
        is_cut = text and len(text) in self._limits
        return Passage(name, None if is_cut else text, tuple(labels.items()))


def _labels_disagree(passage: Passage, other: Passage) -> bool:
    """Whether two passages have different values under one label."""
    labels = dict(other.labels)
    return any(labels.get(key, value) != value for key, value in passage.labels)


def find_candidates(lists: list[TimedList], details: PassageDetails) -> tuple[Finding, bool]:
    """Return what was retrieved, and whether that is one retriever's own list in its own order."""
    whole = whole_lists(lists)
    if isinstance(whole, Unknown):
        return whole, False
    if not whole:
        return NO_RETRIEVAL, False
    if own := _retrievers_own_list(whole):
        return Known(details.completed(own.passages.items), "one retriever's own list"), True
    passages = [p for listed in whole for p in details.completed(listed.passages.items)]
    return Known(distinct(passages), "every list of passages in its spans"), False


def distinct(passages: list[Passage]) -> list[Passage]:
    """Return passages in order of first arrival, without repeats."""
    return list(
        {(p.id, p.text, None if p.id or p.text else p.labels): p for p in passages}.values()
    )


def whole_lists(lists: list[TimedList]) -> list[TimedList] | Unknown:
    """Return the complete lists, provided that another list repeats each incomplete one."""
    whole = [listed for listed in lists if not listed.passages.incomplete]
    for partial in lists if len(whole) < len(lists) else ():
        reason = partial.passages.incomplete
        if reason and not any(_repeats(listed, partial) for listed in whole):
            return Unknown(reason)
    return whole


def _repeats(listed: TimedList, partial: TimedList) -> bool:
    """Whether a list stands for an incomplete one: it wraps that search, or uses it later."""
    is_a_retriever = partial.step.kind is StepKind.RETRIEVAL
    if is_within(partial, listed.step) or (is_a_retriever and is_within(listed, partial.step)):
        return not listed.is_input
    is_another_search = listed.step.kind is StepKind.RETRIEVAL or listed.step.tool
    return listed.time >= partial.time and not is_another_search


def is_within(listed: TimedList, outer: Step) -> bool:
    """Whether a list's step is below another, or ran during it in a second instrumentor's trace."""
    if listed.step.trace_id != outer.trace_id:
        return encloses(outer, listed.step)
    return any(ancestor is outer for ancestor in listed.ancestors)


def outermost_searches(lists: list[TimedList]) -> list[TimedList]:
    """Return the lists that retrievers returned, but for those inside another retriever."""
    searches = [x for x in lists if x.step.kind is StepKind.RETRIEVAL and not x.is_input]
    if len(searches) < 2:
        return searches
    outermost: list[TimedList] = []
    for search in sorted(searches, key=lambda x: (x.step.start, len(x.ancestors), -x.step.end)):
        if not any(is_within(search, outer.step) for outer in outermost[-8:]):
            outermost.append(search)
    return outermost


def _retrievers_own_list(lists: list[TimedList]) -> TimedList | None:
    """Return the list of the trial's one retriever, or None if there are several searches or none.

    A retriever around several others fuses them, and its list counts. One around a single other
    only reranks or cuts that one's list.
    """
    searches = outermost_searches(lists)
    if len(searches) != 1:
        return None
    [own] = searches
    tools = [listed.step for listed in lists if listed.step.tool]
    if any(not is_within(own, tool) for tool in tools):
        return None
    while inner := [x for x in lists if x is not own and any(a is own.step for a in x.ancestors)]:
        searches = outermost_searches(inner)
        if len(searches) != 1 or len(searches[0].passages.items) < len(own.passages.items):
            break
        [own] = searches
    return own
