"""Which passages a model read. Its prompt is the evidence, and a span's list the last resort."""

import re
from collections import Counter
from itertools import pairwise

from msgspec import Struct

from spanscore.dialects.advice import RAISE_LENGTH_LIMIT, RECORD_THE_LIST
from spanscore.dialects.redaction import holds_redaction
from spanscore.dialects.step import Passage, Step, StepKind
from spanscore.join.extract.candidates import (
    PassageDetails,
    distinct,
    outermost_searches,
    whole_lists,
)
from spanscore.join.extract.evidence import TrialEvidence
from spanscore.join.extract.generator import was_shown
from spanscore.join.extract.known import Finding, Known
from spanscore.join.extract.locate import Located, PassageIndex, locate
from spanscore.join.extract.outcome import ELLIPSIS
from spanscore.join.extract.run_facts import prompt_lines
from spanscore.join.grader_replies import words_of
from spanscore.join.timeline import TimedCall, TimedList
from spanscore.model.unknown import Unknown

ASSUMED = "the last list of passages, which no recorded prompt confirms"
_UNREAD = "the last list of passages; no model read them"
REMARK_LENGTH = 200  # A text that is shorter, and holds no known passage, has no room for another.
SENTENCE = 5  # words
CHAT_FORMAT_TOKENS = 50  # the most that a provider is taken to add around a prompt's messages
FEWEST_BYTES_A_TOKEN = 2
_RERANKING = re.compile("rank|postprocess|compress", re.IGNORECASE)
_NUMBERED = re.compile(r"^\[(\d{1,3})\]", re.MULTILINE)
_SENTENCE = re.compile(r"(?<![^\n.!?。！？:<>])[^\n.!?。！？:<>]++[.!?。！？]")


class PromptReader(Struct):
    """Follows one trial's passages from the lists that hold them into the prompts."""

    evidence: TrialEvidence
    details: PassageDetails

    def read_by(
        self, reader: TimedCall | None, lists: list[TimedList], calls: list[TimedCall]
    ) -> Finding:
        """Return the passages of `lists` that reached `reader`, one of `calls`, in its order."""
        earlier = lists
        if reader:
            start, end = reader.step.start, reader.step.end
            earlier = [x for x in lists if x.step.start <= start and (x.is_input or x.time < end)]
        whole = whole_lists(earlier or lists)
        if isinstance(whole, Unknown):
            return whole
        if reader is None:
            outer = self.evidence.outer
            was_answered = outer and outer.output  # by a model, perhaps, that nothing traces
            return self.last_list(whole, ASSUMED if was_answered else _UNREAD)
        last = self.details.completed(whole[-1].passages.items)
        if self.evidence.facts.is_recorded_whole(reader) and all(
            passage.text is not None for passage in last
        ):
            return self._in_prompt(reader, self.passages_to_locate(whole[-1], lists), last, calls)
        return self._unconfirmed(reader, whole, calls)

    def last_list(self, whole: list[TimedList], how: str) -> Finding:
        """Return the last list, unless it is only one of several searches."""
        last = whole[-1]
        if last.step.kind is StepKind.RETRIEVAL:
            others = [search for search in outermost_searches(whole) if search is not last]
            found = {p.id or p.text for search in others for p in search.passages.items}
            if found and not found >= {p.id or p.text for p in last.passages.items}:
                return _unknown("no span lists how the results of several searches were combined.")
        return Known(self.details.completed(last.passages.items), how)

    def passages_to_locate(self, last: TimedList, lists: list[TimedList]) -> list[Passage]:
        """Return the passages to search a prompt for: the last list's, then the earlier lists'.

        A passage that two searches found is there twice, since a prompt may have it twice.
        """
        pool = self.details.completed(last.passages.items)
        others = [x for x in reversed(lists) if x.passages.items != last.passages.items]
        if not others:
            return pool
        searches = outermost_searches(lists) if last.step.kind is StepKind.RETRIEVAL else []
        texts = {passage.text for passage in pool}
        for listed in others:
            for passage in self.details.completed(listed.passages.items):
                if passage.text and (passage.text not in texts or listed in searches):
                    texts.add(passage.text)
                    pool.append(passage)
        return pool

    def _in_prompt(
        self, reader: TimedCall, pool: list[Passage], last: list[Passage], calls: list[TimedCall]
    ) -> Finding:
        """Return the passages in a whole prompt, after those that earlier calls digested for it."""
        question = self.evidence.row.query
        prompt = reader.prompt_text
        drafts = self.drafts(reader, calls)
        replies = [draft.reply_text for draft in drafts]
        found = locate(pool, prompt, [question, *replies])
        if drafts and (relayed := self._relayed(drafts, pool, found)):
            # A framework may wrap each draft as a passage, which it is not.
            own = [x for x in found if not (x.passage.text or "").rstrip().endswith(tuple(replies))]
            passages = distinct(relayed + self._as_read_by(reader, prompt, own, replies))
            return Known(passages, "found in the prompts that led to the answer")
        if drafts:
            found = locate(pool, prompt, [question])
        if last and not found and len(reader.content.prompt) > 2:  # They may be in an earlier turn.
            prompt = "\n".join(message.text for message in reader.content.prompt)
            found = locate(pool, prompt, [question])
        present = {located.passage for located in found if located.is_whole}
        absent = [passage for passage in last if passage not in present]
        if absent and (doubt := self._doubt_about(absent, reader, found)):
            return doubt
        passages = self._as_read_by(reader, prompt, found, replies)
        return Known(passages, "found in the generator's prompt")

    def _as_read_by(
        self, call: TimedCall, prompt: str, found: list[Located], replies: list[str]
    ) -> list[Passage]:
        """Return located passages, without their texts if the prompt has more of each than that."""
        if self._is_widened(call, prompt, found, replies):
            return [_without_text(located.passage) for located in found]
        return as_read(found, prompt)

    def _doubt_about(
        self, absent: list[Passage], reader: TimedCall, found: list[Located]
    ) -> Unknown | None:
        """Return why passages that are not in a prompt may have reached the model all the same."""
        messages = reader.content.prompt
        if any(holds_redaction(message.text) for message in messages):
            return Unknown("part of the prompt is redacted. Switch scrubbing off for this run.")
        if any(_ends_inside(message.text, absent, found) for message in messages):
            return Unknown(f"the prompt ends in the middle of a passage. {RAISE_LENGTH_LIMIT}")
        if any(len(message.text) == self.evidence.facts.suspected_limit for message in messages):
            return Unknown(f"the prompt seems to have been cut short. {RAISE_LENGTH_LIMIT}")
        if not found and self.has_room_for_passages(reader):
            return _unknown("the generator's prompt has other text than the retrieved passages.")
        if not found and self.may_have_unrecorded_input(reader):
            return _unknown("the generator may have been sent more than its recorded prompt holds.")
        return None

    def may_have_unrecorded_input(self, call: TimedCall) -> bool:
        """Whether a call may have had passages beside its messages, as some APIs take them.

        Its count of input tokens tells. Without one, the sign is a prompt that is the bare
        question, and so has no template from which passages could have been dropped.
        """
        texts = [message.text for message in call.content.prompt]
        if sent := getattr(call.content.usage, "input_tokens", 0):
            size = sum(len(text.encode()) for text in texts)
            return sent > CHAT_FORMAT_TOKENS + size // FEWEST_BYTES_A_TOKEN
        return "".join(texts).strip() == self.evidence.row.query

    def has_room_for_passages(self, call: TimedCall) -> bool:
        """Whether a prompt has text, beside its template and question, that could be passages."""
        lines, template = self._own_lines(call)
        return sum(map(len, lines)) > (REMARK_LENGTH if template is None else REMARK_LENGTH // 5)

    def _own_lines(self, call: TimedCall) -> tuple[list[str], set[str] | None]:
        """Return a prompt's lines but for the question and the template, and the template's."""
        template = self.evidence.facts.template_lines(call)
        question = self.evidence.row.query
        lines = []
        for line in prompt_lines(call):
            rest = line.replace(question, "").strip()
            is_a_heading = rest.endswith((":", "：")) and len(words_of(rest)) < SENTENCE
            if rest and not is_a_heading and line not in (template or ()):
                lines.append(rest)
        return lines, template

    def drafts(self, reader: TimedCall, calls: list[TimedCall]) -> list[TimedCall]:
        """Return the earlier calls whose replies lead into the reader's, as in map-reduce."""
        if len(calls) < 2:
            return []
        # A reply that a later span lists as a passage is an extract, which is looked for as such.
        listed_at = {
            (passage.text or "").strip(): listed.time
            for listed in reversed(self.evidence.timeline.lists)
            for passage in listed.passages.items
        }
        queries = {step.question for step in self.evidence.timeline.steps if step.output_passages}
        chain = [reader]
        for call in reversed(calls[: calls.index(reader)] if reader in calls else []):
            reply = call.reply_text
            if not reply or reply in queries or listed_at.get(reply, 0) > call.step.start:
                continue
            is_a_helper = call.is_auxiliary and not reader.is_auxiliary
            if not is_a_helper and (was_shown(reader, reply) or was_shown(chain[-1], reply)):
                chain.append(call)
        return list(reversed(chain[1:]))

    def _relayed(
        self, drafts: list[TimedCall], pool: list[Passage], found: list[Located]
    ) -> list[Passage]:
        """Return the passages that reached the reader only through drafts, in order of first use.

        If the reader has some of a draft's passages itself, that draft only chose among them.
        """
        relayed = []
        read_again = {located.passage for located in found}
        index = PassageIndex(list(dict.fromkeys(pool)))
        for place, draft in enumerate(drafts):
            previous = [earlier.reply_text for earlier in drafts[max(0, place - 4) : place]]
            prompt = draft.prompt_text
            own = locate(index.near(prompt), prompt, [self.evidence.row.query, *previous])
            if read_again.isdisjoint(located.passage for located in own):
                relayed += self._as_read_by(draft, prompt, own, previous)
        return relayed

    def _is_widened(
        self, reader: TimedCall, prompt: str, found: list[Located], replies: list[str]
    ) -> bool:
        """Whether the prompt has more sentences around a passage, as from its window or page."""
        neighbours = [
            pair for pair in _text_beside(prompt, found) if _SENTENCE.search("\n".join(pair))
        ]
        if not neighbours:
            return False
        template = self.evidence.facts.template_lines(reader)
        if template is None:  # Only its own line cannot be an instruction.
            beside = [
                before.rpartition("\n")[2] + "\n" + after.partition("\n")[0]
                for before, after in neighbours
            ]
        else:
            beside = [f"{before}\n{after}" for before, after in neighbours]
        sentences = [s.strip() for text in beside for s in _SENTENCE.findall(text)]
        sentences = [sentence for sentence in sentences if len(words_of(sentence)) >= SENTENCE]
        labels = [value for located in found for _, value in located.passage.labels]
        explained = "\n".join([self.evidence.row.query, *replies, *labels, *(template or ())])
        repeats = Counter(sentences)
        is_a_header = {s for s, n in repeats.items() if len(found) > 1 and n >= 2 * len(found) - 1}
        return any(s not in explained and s not in is_a_header for s in sentences)

    def _unconfirmed(
        self, reader: TimedCall, whole: list[TimedList], calls: list[TimedCall]
    ) -> Finding:
        """Return the last list, for want of texts or a prompt, unless there are signs of a cut."""
        last = whole[-1]
        if any(_is_between(call.step, last, reader) for call in calls):
            return _unknown("a model call after the search may have reranked the documents.")
        steps = self.evidence.timeline.steps
        if any(_may_rerank(step) and _is_between(step, last, reader) for step in steps):
            return _unknown("a step that reranks does not list the documents that it kept.")
        listed = self.last_list(whole, ASSUMED)
        if isinstance(listed, Unknown) or not self.evidence.facts.is_recorded_whole(reader):
            return listed
        passages, prompt = listed.value, reader.prompt_text
        if labelled := _by_ids_in(prompt, passages):
            return Known(labelled, "the generator's prompt has their ids")
        with_texts = [passage for passage in passages if passage.text]
        found = [located.passage for located in locate(with_texts, prompt) if located.is_whole]
        if found != with_texts or self._has_too_few_lines(reader, passages):
            return _unknown("the prompt has fewer passages than the search found.")
        return listed

    def _has_too_few_lines(self, reader: TimedCall, passages: list[Passage]) -> bool:
        """Whether a prompt cannot be holding all these passages, whatever their texts are."""
        numbers = [int(number) for number in _NUMBERED.findall(reader.prompt_text)]
        if numbers and numbers == list(range(1, len(numbers) + 1)):
            return len(numbers) < len(passages)
        facts = self.evidence.facts
        lines, template = self._own_lines(reader)
        # A passage that every question gets looks like part of the template.
        usual = facts.usual_ids if template else set()
        needed = sum(passage.id not in usual for passage in passages)
        return len(lines) < needed or (len(passages) > 1 and facts.drops_last_passages)


def as_read(found: list[Located], text: str) -> list[Passage]:
    """Return the passages located in `text`, without their own texts where it has less or more."""
    return [
        x.passage if x.is_whole and not _is_a_preview(x, found, text) else _without_text(x.passage)
        for x in found
    ]


def _without_text(passage: Passage) -> Passage:
    return Passage(passage.id, None, passage.labels)


def _is_a_preview(located: Located, found: list[Located], text: str) -> bool:
    """Whether a span holds only the opening of a passage that goes on in `text`.

    It then ends in an ellipsis that `text` lacks, or in the middle of one of its sentences.
    """
    own = located.passage.text or ""
    if located.start is None and own not in text:
        return bool(ELLIPSIS.search(own[-40:]))
    if own.endswith((".", "!", "?", "。", "\n")):
        return False
    end = (text.find(own) if located.start is None else located.start) + len(own)
    rest = text[end : end + 40].lstrip(" ,")
    goes_on = rest[:1].isalnum() and not rest[0].isupper()
    return goes_on and not any((x.passage.text or "").lstrip().startswith(rest[:10]) for x in found)


def _text_beside(prompt: str, found: list[Located]) -> list[tuple[str, str]]:
    """Return the rest of each passage's paragraph, before and after, up to the next passage."""
    gaps, position = [], 0
    for located in found:
        text = located.passage.text or ""
        start = located.start
        if start is None:
            start = prompt.find(text, position) if located.is_whole else -1
        if start < 0:
            return []
        gaps.append(prompt[position:start])
        position = start + len(text)
    gaps.append(prompt[position:])
    neighbours = []
    for gap_before, gap_after in pairwise(gaps):
        before, after = gap_before.rpartition("\n\n")[2], gap_after.partition("\n\n")[0]
        if len(before) + len(after) > SENTENCE:
            neighbours.append((before, after))
    return neighbours


def _ends_inside(message: str, absent: list[Passage], found: list[Located]) -> bool:
    """Whether a message stops in the middle of an absent passage, and of no whole one."""
    line = message.removesuffix("...").rpartition("\n")[2]
    ending = line[-40:]
    if any(located.is_whole and ending in (located.passage.text or "") for located in found):
        return False
    for text in (passage.text or "" for passage in absent):
        is_its_start = len(line) > 10 and text.startswith(line)
        if (is_its_start or (len(ending) == 40 and ending in text)) and not text.endswith(ending):
            return True
    return False


def _is_between(step: Step, last: TimedList, reader: TimedCall) -> bool:
    """Whether a step succeeded after the last list was made and before the reader began."""
    is_done_first = step.start < reader.step.start and step.end <= reader.step.end
    return is_done_first and last.time <= step.start and step is not last.step and not step.error


def _may_rerank(step: Step) -> bool:
    """Whether a step that lists no passages is a reranker, or is named like one."""
    is_named_so = step.kind is StepKind.OTHER and _RERANKING.search(step.name)
    return not step.output_passages and (step.kind is StepKind.RERANK or bool(is_named_so))


def _by_ids_in(prompt: str, passages: list[Passage]) -> list[Passage]:
    """Return the passages whose ids a prompt uses as labels, in its order, if it labels several."""
    places = {}
    for passage in passages:
        name = passage.id
        forms = (f"[{name}]", f'"{name}"', f"'{name}'", f"({name})")
        if name and not name.isdecimal() and (place := max(map(prompt.rfind, forms))) >= 0:
            places[passage] = place
    are_distinct = len({passage.id for passage in passages}) == len(passages)
    return sorted(places, key=places.__getitem__) if len(places) > 1 and are_distinct else []


def _unknown(why: str) -> Unknown:
    return Unknown(f"{why} {RECORD_THE_LIST}")
