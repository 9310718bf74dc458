"""Names that are meant as one and are spelt in two ways."""

import logging
import unicodedata
from collections import defaultdict

from msgspec import structs

from spanscore.join.extract.document_ids import OWN_ID, IdRule, rule_for_samples, with_rule
from spanscore.model.case import Case, Document, Run
from spanscore.model.results import Results
from spanscore.text.match import normalise
from spanscore.text.wording import some

log = logging.getLogger(__name__)


def with_document_ids(samples: Run, configured: str | None) -> Run:
    """A run from a table, with its documents' ids matched to the gold set as those of spans are."""
    pairs = ((case.gold, case) for case in samples.cases)
    rule = rule_for_samples(pairs, [case.gold for case in samples.cases], configured)
    if rule != IdRule(OWN_ID):
        log.info("%s: document ids are read from %s.", samples.name, rule)
    cases = [with_rule(case, rule) for case in samples.cases]
    return structs.replace(samples, cases=cases, id_rule=str(rule))


def with_gold_ids(run: Run) -> Run:
    """The run with its documents' ids in the gold set's Unicode form.

    macOS stores the accents of a file's name as separate characters, and people type them joined.
    """
    return structs.replace(run, cases=list(map(_with_gold_ids, run.cases)))


def _with_gold_ids(case: Case) -> Case:
    if all(map(str.isascii, case.gold.relevant_docs)):
        return case
    in_gold = {unicodedata.normalize("NFC", name): name for name in case.gold.relevant_docs}

    def respelt(document: Document) -> Document:
        name = in_gold.get(unicodedata.normalize("NFC", document.id or ""))
        return structs.replace(document, id=name) if name else document

    return structs.replace(
        case,
        documents=case.documents and tuple(map(respelt, case.documents)),
        candidates=case.candidates and tuple(map(respelt, case.candidates)),
    )


def warn_of_twin_tags(results: Results) -> None:
    """Warns of tags such as "Billing" and "billing", which split one tag's cases between them."""
    spellings = defaultdict(list)
    for tag in sorted({tag for case in results.cases for tag in case.tags}):
        spellings[normalise(tag).rstrip(".")].append(repr(tag))
    if twins := [" and ".join(tags) for tags in spellings.values() if len(tags) > 1]:
        message = "%s: these count as different tags: %s. Spell each tag one way."
        log.warning(message, results.run, some(twins, 3))
