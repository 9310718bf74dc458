"""Span trees that may belong to one attempt at a question, and the signs that they do."""

import re

from spanscore.cases.outline import Call, Outline, are_twins
from spanscore.cases.questions import Topic
from spanscore.cases.trees import Node, walk
from spanscore.dialects.step import EMBEDDING, MODEL, OTHER, Message, ModelCall, Step
from spanscore.dialects.values import as_text

TEMPLATE_HEAD = 16
RETRY_WITHIN = 120 * 10**9  # nanoseconds
_NUMBERS = re.compile(r"[0-9a-f-]{8,}|\d+")


class Piece:
    """One or more span trees. When no more can be added, it is an attempt at its topic."""

    __slots__ = ("_outline", "case_id", "end", "lead", "start", "topic", "tops")

    def __init__(self, topic: Topic | None, tops: list[Node], case_id: str | None = None):
        self.topic, self.tops, self.case_id = topic, tops, case_id
        self.lead = tops[0].step
        self.start = self.lead.start
        self.end = self.lead.end if len(tops) == 1 else max(top.step.end for top in tops)
        self._outline: Outline | None = None

    @property
    def outline(self) -> Outline:
        if self._outline is None:
            self._outline = Outline(self.tops)
        return self._outline

    @property
    def calls(self) -> list[Call]:
        return self.outline.calls

    @property
    def asked(self) -> str | None:
        """The outermost input that may be its question."""
        return self.lead.asked or next((s.asked for s in self.outline.steps if s.asked), None)

    @property
    def conversation(self) -> str | None:
        if self.lead.conversation:
            return self.lead.conversation
        return next((step.conversation for step in self.outline.steps if step.conversation), None)

    def copy(self, topic: Topic) -> "Piece":
        twin = Piece(topic, self.tops, self.case_id)
        twin._outline = self._outline
        return twin

    def add(self, other: "Piece") -> None:
        self.tops = self.tops + other.tops
        self.end = max(self.end, other.end)
        self.case_id = self.case_id or other.case_id
        self._outline = None


def this_turn(prompt: tuple[Message, ...]) -> list[Message]:
    """A prompt without the earlier turns that it replays."""
    start = max((n for n, message in enumerate(prompt) if message.role == "user"), default=0)
    while start and prompt[start - 1].role == "user":
        start -= 1
    return [m for n, m in enumerate(prompt) if n >= start or m.role == "system"]


def turn_text(call: ModelCall) -> str:
    if len(call.prompt) < 3:
        return "\n\n".join([message.text for message in call.prompt])
    return "\n\n".join([m.text for m in this_turn(call.prompt) if m.role != "assistant"])


def template(call: Call) -> tuple[str, int, str]:
    """What the calls of one stage of a pipeline have in common."""
    prompt = call.content.prompt
    return call.step.name, len(prompt), prompt[0].text[:TEMPLATE_HEAD] if prompt else ""


def follows_from(host: Piece, piece: Piece) -> bool:
    """Whether `piece` works on something that `host` produced."""
    last = host.calls[-1].content if host.calls else None
    reply = last.reply if last else None
    first = piece.calls[0] if piece.calls else None
    if last and reply:
        if reply.requests and _serves(reply, host, piece):
            return True
        asked, said = piece.asked, reply.text.strip()
        if asked and said and (asked.strip() == said or (not first and asked.strip() in said)):
            return True
        if first and quotes(turn_text(first.content), last):
            return True
    if not first:
        return False
    results = [tool.use.result for tool in host.outline.tools[-1:] if tool.use.result]
    unanswered = not last or (
        host.outline.tools and host.outline.tools[-1].step.start > host.calls[-1].step.start
    )
    return bool(unanswered) and any(result in turn_text(first.content) for result in results)


def reads_passages_of(host: Piece, piece: Piece) -> bool:
    """Whether `piece` is the model call that the passages which `host` last found were for."""
    listings = host.outline.listings
    if not listings or not piece.calls or (piece.outline.listings[:1] and not piece.lead.taken):
        return False
    if host.calls and host.calls[-1].step.start > listings[-1].step.start:
        return False
    texts = [hit.text for hit in listings[-1].hits.items if hit.text]
    return bool(texts) and texts[0] in turn_text(piece.calls[0].content)


def quotes(text: str, call: ModelCall) -> bool:
    """Whether a text holds a reply, and cannot have had it from where the model did."""
    said = call.reply.text.strip() if call.reply else ""
    return len(said) > 7 and said in text and not any(said in m.text for m in call.prompt)


def are_alike(piece: Piece, other: Piece) -> bool:
    """Whether two trees do the same job, as a batch's trees for two questions do."""
    if bool(piece.calls) != bool(other.calls):
        return False
    names = {_unnumbered(top.step) for top in piece.tops}
    if any(_unnumbered(top.step) in names for top in other.tops):
        return True
    inner = [{n.step.name for top in p.tops for n in walk(top.children)} for p in (piece, other)]
    return bool(inner[0]) and inner[0] == inner[1] and other.lead.kind is OTHER


def is_repeat(
    host: Piece, piece: Piece, peers: list[Piece], *, nested: bool, next_up: bool
) -> bool:
    """Whether `piece` does again what `host` has done, and so begins another attempt.

    `peers` are all the pieces of their question, and `next_up` says that none came between them.
    """
    if host.case_id and piece.case_id and host.case_id != piece.case_id:
        return True
    lead = piece.lead
    if not nested and host.conversation and piece.conversation not in (None, host.conversation):
        return True
    namesakes = [top.step for top in host.tops if _unnumbered(top.step) == _unnumbered(lead)]
    if not piece.calls:
        return bool(namesakes) and _searches_again(host, piece, namesakes[-1], peers, nested)
    if not host.calls:
        return bool(namesakes)
    first, last = piece.calls[0], host.calls[-1]
    if any(are_twins(call, first) or are_twins(first, call) for call in host.calls):
        return bool(namesakes) and lead.kind is not MODEL
    if _continues(host, piece):
        return False
    prompt = first.content.prompt
    if lead.kind is not MODEL and namesakes and not nested:
        return True
    if last.step.error and last.content.prompt == prompt and (nested or lead.kind is MODEL):
        is_retry = next_up and 0 <= piece.start - last.step.end < RETRY_WITHIN
        return not is_retry or (lead.kind is not MODEL and lead.name == host.lead.name)
    if prompt and any(call.content.prompt == prompt for call in host.calls):
        return True
    if not namesakes or template(first) != template(host.calls[0]):
        return False
    stages = {template(call) for peer in peers[:50] for call in peer.calls}
    return lead.kind is not MODEL or template(last) != template(first) or len(stages) == 1


def _searches_again(
    host: Piece, piece: Piece, before: Step, peers: list[Piece], nested: bool
) -> bool:
    if host.calls:
        if piece.lead.kind is EMBEDDING and host.lead.kind is not EMBEDDING:
            return False
        return before.start <= host.calls[0].step.start
    if before.error or (before.given and before.given == piece.lead.given):
        return not before.error or before.kind is OTHER
    if before.kind is EMBEDDING:
        return piece.start < before.end
    if before.kind is OTHER and before.answer and not before.given:
        return not nested
    return not nested and not any(peer.calls for peer in peers[:50])


def _continues(host: Piece, piece: Piece) -> bool:
    """Whether `piece` carries on where `host` stopped, as the next turn or the next draft."""
    if piece.start < host.calls[-1].step.start:
        return False
    if host.case_id and host.conversation and host.conversation == piece.conversation:
        return host.asked != piece.asked
    last, prompt = host.calls[-1].content, piece.calls[0].content.prompt
    if not last.reply or prompt == host.calls[0].content.prompt:
        return False
    if len(prompt) > len(last.prompt) and last.reply in prompt[len(last.prompt) :]:
        return bool(host.case_id or last.reply.requests)
    return quotes(turn_text(piece.calls[0].content), last)


def _serves(reply: Message, host: Piece, piece: Piece) -> bool:
    """Whether `piece` is a tool call that a reply asked for, or the call that reads its result."""
    tools, names = piece.outline.tools, {request.name for request in reply.requests}
    if tools and (not piece.calls or tools[0].step.start <= piece.calls[0].step.start):
        use = tools[0].use
        return use.name in names and (
            not use.id or any(r.id in (use.id, None) for r in reply.requests)
        )
    if piece.calls:
        asked_for = [r for m in this_turn(piece.calls[0].content.prompt) for r in m.requests]
        same_turn = piece.calls[0].step.asked == host.calls[-1].step.asked
        return same_turn and reply.requests[0] in asked_for
    asked = piece.asked
    return bool(asked) and any(str(asked) in as_text(r.arguments) for r in reply.requests)


def _unnumbered(step: Step) -> str:
    return step.name if step.kind is MODEL else _NUMBERS.sub("", step.name)
