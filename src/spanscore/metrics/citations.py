"""Whether an answer says where its sentences come from."""

import re

from spanscore.metrics.boilerplate import is_boilerplate
from spanscore.metrics.refusal import declines_outright
from spanscore.metrics.registry import metric
from spanscore.model.case import Case
from spanscore.model.outcome import Failed, Outcome, Scored, Skipped
from spanscore.text.answers.citations import (
    CitationReader,
    citable_sentences,
    without_source_list,
)
from spanscore.text.answers.claims import COURTESY, TALK, makes_no_claim
from spanscore.text.answers.envelope import without_envelope
from spanscore.text.answers.words import content_of, findable_in
from spanscore.text.match import UNSPACED
from spanscore.text.patterns import Pattern
from spanscore.text.sentences import without_citations

WORDS_BESIDE_COURTESY = 3  # content words that a greeting or a sign-off may have
LONGEST_SIGNATURE = 300  # characters

# A letter's closing and the short lines under it: a name, a team, a company.
_SIGNATURE = Pattern(
    r"^(?:\w+ ){0,3}(?:regards|sincerely|wishes|cheers|thanks|thank you|best|yours"
    r"|gr[üu](?:ß|ss)\w*|cordialement|saludos|atentamente|saluti|atenciosamente|groet(?:en)?)"
    r"[,!.]? *"
    r"(?:\s*\n(?:[^\s\[]+ ){0,5}[^\s\[]*[^\s\[.!?。] *){1,4}\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
# A sentence with one of these verbs states something, unless its writer speaks of themselves.
_STATING_VERB = re.compile(r"\b(?:is|are|was|were|has|must|costs?|ist|sind|est|sont)\b", re.I)
_WRITER = re.compile(r"\b(?:i|we|hope|if|ich|wir|falls|wenn|je|nous|si)\b(?! (?-i:[A-Z]))", re.I)


@metric(optional=True, reads=(), settings=("refusal_phrases",), version=2)
def citation_coverage(case: Case, refusal_phrases: tuple[str, ...] = ()) -> Outcome:
    """Share of the answer's sentences that cite a document of its context.

    A citation gives a passage's number or its document's id, in any usual style: `[2]`, `[1-3]`,
    `[fares]`, `[ID:2]`, `(Source 2)`, a superscript, a footnote, `【4:0†fares.md】`. One that
    follows the full stop belongs to the sentence before it. One that names no document of the
    context does not count. Greetings, lead-ins, sign-offs and the run's boilerplate need no
    citation, and headings, a table's head, blocks of code and a list of sources are not sentences.
    A plain refusal and a crash are skipped.
    """
    if case.error:
        return Skipped("the pipeline crashed")
    if case.answer is None:
        return Failed(case.why_unknown("answer"))
    if declines_outright(case, refusal_phrases):
        return Skipped("the answer is a refusal")
    if case.documents is None:
        return Failed(case.why_unknown("documents"))
    if not case.documents:
        return Scored(0.0)

    answer = without_envelope(case.answer.strip())
    reader = CitationReader(answer, case.documents, by_id=case.cites_by_id)
    sentences = citable_sentences(_without_signature(answer))
    bare = [sentence for sentence in sentences if not reader.cited_passages(sentence)]
    cited = len(sentences) - len(bare)
    if not cited:
        return Scored(0.0)
    uncited = sum(_needs_citation(sentence, case, refusal_phrases) for sentence in bare)
    return Scored(cited / (cited + uncited))


def _without_signature(answer: str) -> str:
    """An answer up to the closing of a letter, if it ends in one with a signature under it."""
    if "\n" not in answer:
        return answer
    prose = without_source_list(answer).replace("\r\n", "\n")
    signature = _SIGNATURE.compiled.search(prose, max(len(prose) - LONGEST_SIGNATURE, 1))
    return prose[: signature.start()] if signature else answer


def _needs_citation(sentence: str, case: Case, refusal_phrases: tuple[str, ...]) -> bool:
    """Whether a sentence is more than a lead-in, a question, a greeting or a sign-off."""
    if sentence.rstrip("*_ ").endswith((":", "：", "?", "？")):
        return False
    if makes_no_claim(sentence, refusal_phrases) or is_boilerplate(sentence, case):
        return False
    # A courtesy may name someone or something: "Dear Mr. Smith", "Enjoy your swim". It is a claim
    # once it has a figure, states something, says more, or says something that the context does.
    said = content_of(without_citations(sentence))
    other_words = said.words - TALK.words
    if said.words.isdisjoint(COURTESY.words) or any(map(str.isdigit, sentence)):
        return True
    if len(other_words) > 1 and _STATING_VERB.search(sentence) and not _WRITER.search(sentence):
        return True
    # Text without spaces comes as overlapping pieces, about two for each word.
    if sum(0.5 if re.match(UNSPACED, word) else 1 for word in other_words) > WORDS_BESIDE_COURTESY:
        return True
    context = findable_in(" ; ".join(case.passages or ()))
    return len(other_words & context.findable) > 1
