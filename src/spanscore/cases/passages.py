"""What retrieval found for an attempt, and which of it reached the generator."""

import re
from collections.abc import Iterable

from msgspec import Struct

from spanscore.cases.evidence import locate
from spanscore.cases.listings import Pool, check_whole, final_list, listings_of
from spanscore.cases.outline import Call, Listing, Outline, ToolRun, UnknownError
from spanscore.cases.pieces import this_turn, turn_text
from spanscore.cases.tools import has_failed
from spanscore.dialects.cures import CAPTURE, RAISE_LENGTH_LIMIT, RECORD_THE_LIST
from spanscore.dialects.step import RETRIEVAL, Hit, ModelCall

NO_RESULTS = 200  # characters; a shorter result from a tool is a remark, not passages
NO_RETRIEVAL = "no span lists retrieved documents. Trace the retriever: see docs/producers.md."
_NUMBERED = re.compile(r"^\[(\d{1,3})\]", re.MULTILINE)


class Passages(Struct, gc=False):
    documents: list[Hit] | None = None
    candidates: list[Hit] | None = None
    context: str | None = None
    why_not: str | None = None  # why `documents` is None


class PassageFinder:
    """Knows what holds for a whole run: its limits on length, and which of its tools search."""

    def __init__(self, tools: Iterable[ToolRun], limits: set[int]):
        self._limits = limits
        self._searching = {
            tool.use.name
            for tool in tools
            if tool.listings or (tool.hits and (tool.hits.items or tool.hits.lost))
        }

    def find(
        self, outline: Outline, tools: list[ToolRun], generator: Call | None, question: str
    ) -> Passages:
        listings = outline.listings
        chosen_by_model = bool(tools and outline.calls) and any(
            not call.aside and call.step.start <= tools[0].step.start for call in outline.calls
        )
        if tools:
            listings = sorted(listings + listings_of(tools), key=lambda listing: listing.time)
        pool = Pool(listings, self._limits)
        found = Passages(candidates=pool.candidates())
        try:
            if chosen_by_model and (self._searching or not listings):
                found.documents = self._gathered(outline, tools, generator, pool, question)
            elif listings:
                found.documents = self._reached(listings, outline.calls, generator, pool, question)
            elif self._searching and generator and generator.content.reply:
                found.documents = found.candidates = []  # The agent chose not to search.
            else:
                raise UnknownError(NO_RETRIEVAL)
        except UnknownError as unknown:
            found.why_not = str(unknown)
        if found.documents is None or any(hit.text is None for hit in found.documents):
            found.context = self._context(
                tools if chosen_by_model else [], outline, generator, question
            )
        return found

    def _gathered(
        self,
        outline: Outline,
        tools: list[ToolRun],
        generator: Call | None,
        pool: Pool,
        question: str,
    ) -> list[Hit]:
        """An agent's documents: what it was given at the start, then its tools' hits."""
        searches = [tool for tool in tools if tool.use.name in self._searching]
        if not searches and any(len(tool.use.result or "") > NO_RESULTS for tool in tools):
            raise UnknownError(
                "the tools return plain text. Have them return ids and texts as JSON."
            )
        if not self._searching:
            raise UnknownError(NO_RETRIEVAL)
        hits = []
        if own := [listing for listing in outline.listings if listing.step.kind is RETRIEVAL]:
            hits = self._reached(own, outline.calls, generator, pool, question)
        for tool in searches:
            hits += self._returned(tool, pool, question)
        return list({(hit.id, hit.text): hit for hit in hits}.values())

    def _returned(self, tool: ToolRun, pool: Pool, question: str) -> list[Hit]:
        given, result = tool.hits, tool.use.result
        if given and not given.lost:
            return [pool.completed(hit) for hit in given.items]
        listings = sorted(tool.listings, key=lambda listing: listing.time)
        if not listings:
            if has_failed(tool.use) or (
                result is not None and len(result) < NO_RESULTS and not given
            ):
                return []
            lost = given.lost if given else None
            raise UnknownError(lost or f"a search tool's result lists no documents. {CAPTURE}")
        if has_failed(tool.use):
            return []
        if tool.calls:  # The tool answers from its passages instead of returning them.
            return self._reached(listings, tool.calls, tool.calls[-1], pool, question)
        check_whole(listings)
        last = pool.all_completed(listings[-1])
        if result and not given and len(result) not in self._limits and _have_texts(last):
            hits, partial = locate(last, pool.others(listings[-1], listings), result, "")
            if hits or last:
                return _trimmed(hits, partial) or _unless_elsewhere(result)
        return final_list(listings, pool)

    def _reached(
        self,
        listings: list[Listing],
        calls: list[Call],
        generator: Call | None,
        pool: Pool,
        question: str,
    ) -> list[Hit]:
        before = listings
        if generator:
            start, end = generator.step.start, generator.step.end
            before = [x for x in listings if x.step.start <= start and (x.is_input or x.time < end)]
        check_whole(before or listings)
        whole = [listing for listing in before or listings if not listing.hits.lost]
        last = pool.all_completed(whole[-1])
        if generator and self._is_whole(generator.content) and _have_texts(last):
            others, prompt = pool.others(whole[-1], listings), generator.content.prompt
            hits, partial = locate(last, others, turn_text(generator.content), question)
            if not hits and len(prompt) > 2 and last:
                hits, partial = locate(last, others, "\n".join(m.text for m in prompt), question)
            if partial and any(_is_round(len(message.text)) for message in prompt):
                raise UnknownError(f"the prompt seems to have been cut short. {RAISE_LENGTH_LIMIT}")
            if hits or not last:
                return _trimmed(hits, partial)
            raise UnknownError(
                f"no retrieved passage is in the generator's prompt. {RECORD_THE_LIST}"
            )
        between = [c for c in calls if c.step.start > whole[-1].time and not c.step.error]
        if generator and any(call.step.start < generator.step.start for call in between):
            raise UnknownError(
                "a model call between the search and the generator may have reranked the "
                f"documents. {RECORD_THE_LIST}"
            )
        hits = final_list(whole, pool)
        return _as_labelled(hits, turn_text(generator.content)) if generator and hits else hits

    def _is_whole(self, call: ModelCall) -> bool:
        if call.clipped or not any(
            message.role == "user" and message.text for message in call.prompt
        ):
            return (
                len(call.prompt) == 1
                and not call.clipped
                and bool(call.reply and call.prompt[0].text)
            )
        return not self._limits or all(len(m.text) not in self._limits for m in call.prompt)

    def _context(
        self, tools: list[ToolRun], outline: Outline, generator: Call | None, question: str
    ) -> str | None:
        """Tool results for an agent, and otherwise this turn's prompt less the question."""
        if tools and not outline.listings:
            results = [tool.use.result for tool in tools if not has_failed(tool.use)]
            if any(result is None or len(result) in self._limits for result in results):
                return None
            return "\n\n".join(dict.fromkeys(filter(None, results))) or None
        if not generator or generator.content.clipped:
            return None
        messages = [m.text for m in this_turn(generator.content.prompt) if m.role != "assistant"]
        if any(len(text) in self._limits for text in messages):
            return None
        if not generator.step.asked and not generator.content.reply:
            return None  # The user's message was not recorded, and it may have held the context.
        before, found, after = "\n\n".join(messages).rpartition(question or "\0")
        return (before + after if found else after).strip() or None


def _as_labelled(hits: list[Hit], prompt: str) -> list[Hit]:
    """Without texts, only a prompt's own labels can show that some hits were left out."""
    if _have_texts(hits):
        return hits
    places: dict[Hit, int] = {}
    for hit in hits:
        forms = (f"[{hit.id}]", f'"{hit.id}"', f"'{hit.id}'", f"({hit.id})")
        if hit.id and not hit.id.isdecimal() and (at := max(map(prompt.rfind, forms))) >= 0:
            places[hit] = at
    if len(places) > 1 and len({hit.id for hit in hits}) == len(hits):
        return sorted(places, key=places.__getitem__)
    numbers = [int(number) for number in _NUMBERED.findall(prompt)]
    if numbers and numbers == list(range(1, len(numbers) + 1)) and len(numbers) < len(hits):
        raise UnknownError(
            f"the prompt has fewer passages than the search found. {RECORD_THE_LIST}"
        )
    return hits


def _have_texts(hits: Iterable[Hit]) -> bool:
    return all(hit.text is not None for hit in hits)


def _trimmed(hits: list[Hit], partial: list[Hit]) -> list[Hit]:
    """Of a passage that arrived in part, only the source is known."""
    return [Hit(h.id, None, h.labels) if h in partial else h for h in hits] if partial else hits


def _unless_elsewhere(result: str) -> list[Hit]:
    if len(result) > NO_RESULTS:
        raise UnknownError(f"no retrieved passage is in the tool's result. {RECORD_THE_LIST}")
    return []


def _is_round(length: int) -> bool:
    """Limits are round numbers, and some producers add three dots."""
    return any(n % 100 == 0 or n % 128 == 0 for n in (length, length - 3))
