"""Names that are meant as one and are spelt in two ways."""

import logging
from collections import defaultdict

from msgspec import structs

from spanscore.join.extract.document_ids import field_for_samples, with_field
from spanscore.join.extract.gold_ids import IdRule, with_gold_ids
from spanscore.model.case import Run
from spanscore.model.results import Results
from spanscore.text.match import normalise
from spanscore.text.wording import some

log = logging.getLogger(__name__)


def with_document_ids(samples: Run, configured: str | None) -> Run:
    """A run from a table, with its documents' ids matched to the gold set as those of spans are."""
    field = field_for_samples([(case.gold, case) for case in samples.cases], configured)
    cases, rule = with_gold_ids([with_field(case, field) for case in samples.cases], field)
    if rule != IdRule():
        log.info("%s: document ids are read from %s.", samples.name, rule)
    return structs.replace(samples, cases=cases, id_rule=str(rule))


def warn_of_twin_tags(results: Results) -> None:
    """Warns of tags such as "Billing" and "billing", which split one tag's cases between them."""
    spellings = defaultdict(list)
    for tag in sorted({tag for case in results.cases for tag in case.tags}):
        spellings[normalise(tag).rstrip(".")].append(repr(tag))
    if twins := [" and ".join(tags) for tags in spellings.values() if len(tags) > 1]:
        message = "%s: these count as different tags: %s. Spell each tag one way."
        log.warning(message, results.run, some(twins, 3))
