"""Whether a model call wrote an answer that is not its reply word for word."""

from spanscore.join.grader_replies import has_a_label, is_label, words_of
from spanscore.join.timeline import TimedCall, TimedList, passage_texts
from spanscore.text.markup import visible_text

ALIKE = 0.6  # the share of their words that a reply and its edited form have in common, at least


def edited_into(
    answer: str, replies: list[tuple[TimedCall, str]], question: str
) -> TimedCall | None:
    """Return the call whose reply a pipeline made the answer of, as by formatting its citations.

    That is the last call whose reply ends in the answer, after reasoning, or else the one whose
    words are most like it. The question's words show nothing, since every call has them.
    """
    for call, reply in reversed(replies):
        *reasoning, last_line = reply.strip().splitlines() or [""]
        if reasoning and last_line.endswith(answer) and not _was_handed(call, answer):
            return call
    asked = set(words_of(question))
    said = set(words_of(visible_text(answer))) - asked
    best, writer = ALIKE, None
    for call, reply in replies:
        written = set(words_of(visible_text(reply))) - asked
        likeness = 2 * len(said & written) / max(len(said) + len(written), 1)
        if likeness >= best:
            best, writer = likeness, call
    return writer


def only_labels(call: TimedCall, answer: str, lists: list[TimedList]) -> bool:
    """Whether a call gave a label that has no part in the answer, as graders and classifiers do.

    One that read the passages may have decided the answer by its label. It has not if it was shown
    that answer, other than in a passage or as the option that its label picks.
    """
    prompt, reply = call.prompt_text, call.reply_text
    if not prompt or is_label(answer) or call.requests or not has_a_label(reply):
        return False
    texts = passage_texts(lists)
    read = [text for text in texts if text in prompt]
    if answer not in prompt:
        return bool(texts) and not read and set(words_of(reply)).isdisjoint(words_of(answer))
    mark = words_of(prompt.partition(answer)[0].rpartition("\n")[2])
    if len(mark) == 1 and mark[0] in words_of(reply):
        return False
    return prompt.count(answer) > sum(text.count(answer) for text in read)


def _was_handed(call: TimedCall, answer: str) -> bool:
    """Whether a line of a prompt ends in the answer, as when a grader is given it."""
    return any(line.rstrip().endswith(answer) for line in call.prompt_text.splitlines())
