"""How an attempt ended: which call wrote the answer, the answer, the failure and the tokens."""

import re

from spanscore.cases.case import Usage
from spanscore.cases.outline import Call, Outline, UnknownError
from spanscore.cases.pieces import Piece, turn_text
from spanscore.dialects.cures import CAPTURE, RAISE_LENGTH_LIMIT
from spanscore.dialects.step import CHECK, OTHER, RETRIEVAL, Step
from spanscore.dialects.texts import answer_text
from spanscore.dialects.values import as_text

ANSWER_TOOLS = {"final_answer", "final_result"}
_VERDICT = re.compile(
    r"\W*((not )?(yes|no|true|false|(un)?safe|pass(ed)?|fail(ed)?|ok|allow(ed)?|approved?|"
    r"(un)?grounded|(un)?supported|(in)?correct|(in)?valid|\d+(\.\d+)?(/\d+)?)\W*$|"
    r"(score|verdict|grade|rating)\b|(json\W*)?\{(?!.*\"answer\").*\}\W*$)",
    re.IGNORECASE | re.DOTALL,
)
_STATUS = re.compile(r"ok|done|success(ful)?|completed?|finished|true|false|\d+", re.IGNORECASE)
_CHECKING = re.compile(
    r"\b(grade|grader|grading|evaluat|judge|moderat|guardrail|safe|unsafe|toxic|hallucinat|"
    r"grounded|score|rate |verif|assess|check|classif|follow-up questions|title for)",
    re.IGNORECASE,
)


def find_generator(outline: Outline) -> Call | None:
    """The last model call, unless that one only checks the answer or prepares a search."""
    calls = [call for call in outline.calls if not call.aside]
    if not calls:
        return _delegate(outline)
    last = calls[-1]
    if len(calls) == 1 and outline.listings and outline.listings[0].time <= last.step.start:
        return last
    if (speaker := _speaker(last, outline)) and speaker.answer:
        writers = [call for call in calls if _says(call, speaker.answer)]
        exact = [call for call in writers if _reply(call) == speaker.answer.strip()]
        if writers:
            return (exact or writers)[-1]
    while len(calls) > 1 and (checked := _checked_by(calls[-1], calls[:-1], outline)):
        calls = calls[: calls.index(checked) + 1]
    last = calls[-1]
    searches = [step for step in outline.steps if step.kind is RETRIEVAL or step.given]
    if searches and min(step.start for step in searches) >= last.step.end and not outline.tools:
        return None
    return last


def find_answer(attempt: Piece, generator: Call | None, limits: set[int]) -> str:
    """What the user was told: the pipeline's own output, or failing that the generator's."""
    outline = attempt.outline
    reply = generator.content.reply if generator else None
    written = _written(generator) if generator else None
    speaker = _speaker(generator, outline) if generator else _lone_speaker(attempt)
    shown = speaker.answer if speaker else None
    is_status = shown and _STATUS.fullmatch(shown) and shown not in (written or "")
    if shown and written and (is_status or shown.endswith("...") or len(shown) in limits):
        shown = None
    answer = written if not shown or shown.strip() == (written or "").strip() else shown
    if answer is None:
        if reply:
            raise UnknownError("the last model call asked for a tool, and no answer followed.")
        if generator:
            raise UnknownError(f"the trace does not hold the model's reply. {CAPTURE}")
        raise UnknownError("no traced model call or output holds an answer.")
    if len(answer) in limits:
        raise UnknownError(f"the answer was cut at {len(answer)} characters. {RAISE_LENGTH_LIMIT}")
    return answer


def find_failure(attempt: Piece, generator: Call | None) -> str | None:
    """The error that ended an attempt. One that was retried or worked around did not."""
    failed = [step for step in attempt.outline.steps if step.error]
    if not failed:
        return None
    tops = [top.step for top in attempt.tops]
    if generator:
        since = generator.step.start
        suspects = [generator.step, *generator.above[::-1], *(t for t in tops if t.end > since)]
        reply = generator.content.reply
        if reply and reply.requests and not _speaker(generator, attempt.outline):
            suspects += [step for step in failed if step.start > since and not step.tool]
    else:
        suspects = tops if _lone_speaker(attempt) else [*tops, *failed]
    return next((step.error for step in suspects if step.error), None)


def find_usage(outline: Outline) -> tuple[Usage, ...]:
    usage = []
    for call in outline.calls:
        content = call.content
        if content.input_tokens is not None and content.output_tokens is not None:
            tokens = content.input_tokens, content.output_tokens, content.cached_tokens
            usage.append(Usage(content.model, *tokens))
        elif not call.step.error:
            raise UnknownError(
                "a model call reports no token counts. For a stream, ask for them with "
                'stream_options={"include_usage": true}.'
            )
    if not usage:
        raise UnknownError("no traced model call reports token counts.")
    return tuple(usage)


def _reply(call: Call) -> str:
    return (_written(call) or "").strip()


def _written(call: Call) -> str | None:
    """What a call wrote for the user. Some frameworks have it delivered through a tool."""
    reply = call.content.reply
    if not reply or not reply.requests:
        return reply.text if reply else None
    if reply.requests[-1].name not in ANSWER_TOOLS:
        return None
    return answer_text(reply.requests[-1].arguments) or as_text(reply.requests[-1].arguments)


def _says(call: Call, answer: str) -> bool:
    """Whether a reply is the answer, or was trimmed or added to on the way."""
    reply, answer = _reply(call), answer.strip()
    if reply == answer:
        return True
    if not reply or _VERDICT.match(reply):
        return False
    return (reply in answer and 4 * len(reply) > len(answer)) or (
        answer in reply and 4 * len(answer) > len(reply)
    )


def _speaker(call: Call, outline: Outline) -> Step | None:
    """The outermost step with an output for the user, if it holds the whole exchange."""
    for step in call.above:
        if step.answer and step.kind is OTHER:
            is_whole = step is call.above[0] or step.start <= outline.calls[0].step.start
            is_related = step.asked or step.inputs or step.case_id or _reply(call) in step.answer
            return step if is_whole and is_related else None
    return None


def _lone_speaker(attempt: Piece) -> Step | None:
    """With no generator, only the step that took the question can give its answer."""
    outline = attempt.outline
    taker = next((s for s in outline.steps if s.asked or s.inputs or s.answer or s.case_id), None)
    if not taker or not taker.answer or taker.kind is not OTHER or taker.answer == taker.asked:
        return None
    if any(step.start > taker.end and step.asked for step in outline.steps):
        return None
    texts = [hit.text for listing in outline.listings for hit in listing.hits.items if hit.text]
    return None if sum(text in taker.answer for text in set(texts)) > 1 else taker


def _delegate(outline: Outline) -> Call | None:
    """A pipeline that is itself served as a tool makes all its calls inside that tool."""
    inside = [call for tool in outline.tools for call in tool.calls]
    plain = [c for c in inside if all(s.kind not in (CHECK, RETRIEVAL) for s in c.above)]
    return max(plain, key=lambda call: call.step.start, default=None)


def _checked_by(call: Call, earlier: list[Call], outline: Outline) -> Call | None:
    """The earlier call whose finished answer `call` only passes a verdict on."""
    text = turn_text(call.content)
    first_list = outline.listings[0].time if outline.listings else 0
    for draft in reversed(earlier[-4:]):
        said = _reply(draft)
        if not said or _VERDICT.match(said) or draft.step.start < first_list:
            continue
        is_verdict = bool(_VERDICT.match(_reply(call)))
        if said not in text:
            is_replayed = draft.content.reply in call.content.prompt
            if is_replayed and is_verdict and _CHECKING.search(call.step.asked or ""):
                return draft
            continue
        instructions = text.replace(said, "")
        if 2 * len(turn_text(draft.content)) < len(instructions) and not outline.listings:
            continue  # A rewrite's prompt is far shorter than the generator's.
        for listing in outline.listings:
            for hit in listing.hits.items:
                instructions = instructions.replace(hit.text or "\0", "")
        own_words = set(_CHECKING.findall(instructions)) - set(
            _CHECKING.findall(turn_text(draft.content))
        )
        if own_words and (is_verdict or not _shares_words(_reply(call), said)):
            return draft
        if (
            is_verdict
            and not own_words
            and _reply(call).strip(".").casefold() not in said.casefold()
        ):
            return draft
    return None


def _shares_words(reply: str, draft: str) -> bool:
    """A revision keeps most of its draft's words, and a verdict does not."""
    words, before = set(reply.casefold().split()), set(draft.casefold().split())
    return 2 * len(words & before) > min(len(words), len(before))
