"""Bringing stored results up to date, so that no upgrade or edited gold row strands a baseline.

Results that hold their evidence are scored again where they are out of date. Judged metrics
come from the judge's cache, so that opening a file never costs anything unless that is asked for.
"""

import logging
from collections.abc import Mapping

from msgspec import structs

from spanscore.config.settings import Config
from spanscore.judge.model_names import identify
from spanscore.metrics.catalogue import built_in
from spanscore.metrics.registry import BUILT_IN
from spanscore.metrics.selection import (
    choose_metrics,
    compares_ids,
    gold_fields,
    idle_metrics,
    read_selection,
)
from spanscore.model.case import Case, GoldRow, Run
from spanscore.model.gold_edits import edits_since
from spanscore.model.outcome import Failed, Outcome, Scored
from spanscore.model.results import JudgeInfo, Results
from spanscore.scoring.measure import open_judge
from spanscore.scoring.score import Column, measure_columns
from spanscore.scoring.summary import summarise, with_cases
from spanscore.scoring.survey import survey
from spanscore.scoring.trials import average_trials, by_row, outcome_in, trial_result
from spanscore.scoring.warnings import check_document_ids
from spanscore.text.wording import count, some

log = logging.getLogger(__name__)

_EDITED = Failed("its gold row was edited, and this metric could not be measured again")


def is_scored_against(results: Results, rows: Mapping[str, GoldRow]) -> bool:
    """Whether the run shares a question with these gold rows, and so is a run of that gold set."""
    if not any(case.gold_hash for case in results.cases):  # a score table, which has only ids
        return all(case.id in rows for case in results.cases)
    return any(
        not case.has_text or "query" not in edits_since(case, rows[case.id])
        for case in results.cases
        if case.id in rows
    )


def with_gold_set(results: Results, rows: Mapping[str, GoldRow]) -> Results:
    """The run without the rows that were deleted from its gold set, and with today's tags."""
    cases = [
        structs.replace(case, tags=row.tags, group=row.group or row.conversation)
        if case.gold_hash
        else structs.replace(case, tags=case.tags or row.tags)  # a score table's own come first
        for case in results.cases
        if (row := rows.get(case.id))
    ]
    if deleted := len(results.cases) - len(cases):
        log.info("%s: left out %s no longer in the gold set.", results.run, count(deleted, "case"))
    return results if cases == results.cases else with_cases(results, cases)


def rescore(
    results: Results,
    rows: Mapping[str, GoldRow],
    config: Config,
    like: Results | None = None,
    *,
    ask_judge: bool = False,
) -> Results:
    """The run with its out-of-date scores measured again, if it holds the evidence for that.

    `rows` are today's gold rows, by id. `like` is a run that this one is to be compared with, and
    whose metrics it should therefore have. A row whose question was edited keeps its old scores,
    since the pipeline has not been asked the new question.
    """
    if not _holds_evidence(results):
        return results
    edits = {
        case.id: fields
        for case in results.cases
        if case.id in rows
        and (fields := edits_since(case, rows[case.id]))
        and "query" not in fields
    }
    rejudged = _judged_by_a_dropped_model(results, config)
    outdated = [*_outdated(results, config, like), *rejudged]
    if not edits and not outdated:
        return results

    cases = [
        structs.replace(trial, gold=rows[case.id]) if case.id in edits else trial
        for case in results.cases
        for trial in case.trial_cases
    ]
    run = survey(Run(results.run, cases))
    if edits and any(map(compares_ids, results.metrics)):
        check_document_ids(run)
    edited = frozenset[str]().union(*edits.values())
    touched = [name for name in results.metrics if gold_fields(name) & edited]
    fresh, judge = _measure_again(run, [*outdated, *touched], config, ask_judge)

    columns = {name: _stored_column(results, name) for name in results.metrics}
    for name in touched:
        columns[name] = _with_edits(name, columns[name], fresh.get(name), run.cases, edits)
    if judge is None or judge.missing_calls:
        rejudged = []  # The stored verdicts are better than only some of the new ones.
    replaced = [
        name
        for name in dict.fromkeys(outdated)
        if name in fresh and (name in rejudged or _replaces(name, fresh, results, like))
    ]
    columns |= {name: fresh[name] for name in replaced}
    if not edits and not replaced:
        return results

    what = [count(len(edits), "edited row")] if edits else []
    log.info("%s: scored %s from its evidence.", results.run, some(what + replaced))
    trials = (
        trial_result(case, {name: column.outcomes[place] for name, column in columns.items()})
        for place, case in enumerate(run.cases)
    )
    averaged = [average_trials(tried) for tried in by_row(trials).values()]
    return structs.replace(
        results,
        metrics=summarise(averaged, {name: column.summary for name, column in columns.items()}),
        judge=judge if rejudged else _judged_by(results.judge, judge),
        cases=averaged,
    )


def _holds_evidence(results: Results) -> bool:
    """Whether every trial of every case is there with its text."""
    return all(
        case.has_text
        and all(len(scores) == len(case.trial_cases) for scores in case.trials.values())
        for case in results.cases
    )


def _outdated(results: Results, config: Config, like: Results | None) -> list[str]:
    """The metrics that are wanted and absent, of an old version, or measured unlike `like`'s."""
    selection = read_selection(config, [*results.metrics, *config.criteria])
    idle = idle_metrics(trial for case in results.cases for trial in case.trial_cases)
    always = [name for name in BUILT_IN if selection.insists_on(name) and name not in idle]
    wanted = [*selection.listed, *selection.thresholds, *always]
    names = [name for name in wanted if name not in results.metrics]
    names += [name for name in results.metrics if _is_old_version(name, results)]
    for name, theirs in like.metrics.items() if like else ():
        ours = results.metrics.get(name)
        if theirs.signature and (ours is None or ours.signature != theirs.signature):
            names.append(name)
    return list(dict.fromkeys(names))


def _judged_by_a_dropped_model(results: Results, config: Config) -> list[str]:
    """The judged metrics, if the cache now holds another model's replies under the judge's name.

    That is how `cache prune --served-by` leaves it, once a provider has moved the name.
    """
    if not results.judge or not config.judge or results.judge.model != config.judge.model:
        return []
    judge = open_judge(config, cache_only=True)
    cached = {identify(model) for model in judge.cached_models()} if judge else set()
    if not cached or cached.issuperset(map(identify, results.judge.served_by)):
        return []
    return [name for name, summary in results.metrics.items() if summary.judged]


def _is_old_version(name: str, results: Results) -> bool:
    metric, signature = built_in(name), results.metrics[name].signature
    return bool(metric and signature and signature.split()[0] != f"v{metric.version}")


def _measure_again(
    run: Run, names: list[str], config: Config, ask_judge: bool
) -> tuple[dict[str, Column], JudgeInfo | None]:
    """Those of the metrics that today's settings and the judge's cache allow, and who judged."""
    known = tuple(name for name in names if built_in(name) or name in config.criteria)
    if not known:
        return {}, None
    config = structs.replace(config, metrics=known, only_named=True)
    judge = open_judge(config, cache_only=not ask_judge)
    metrics = [
        metric
        for metric in choose_metrics(run, config)
        if metric.name in known and (not metric.judged or (judge and not judge.cannot(metric.name)))
    ]
    columns = measure_columns(run.cases, metrics, judge)
    if judge and not ask_judge and (missing := judge.info().missing_calls):
        log.warning(
            "%s: the judge's cache lacks %s for these stored results. To have the judge give"
            " them, run `spanscore score` on the results file.",
            run.name,
            count(missing, "verdict"),
        )
    usable = {name: column for name, column in columns.items() if not _lacks_verdicts(column)}
    is_judged = any(column.summary.judged for column in usable.values())
    return usable, judge.info() if judge and is_judged else None


def _lacks_verdicts(column: Column) -> bool:
    """Whether the cache had none of the verdicts that a metric needs."""
    missed = any(isinstance(outcome, Failed) and outcome.by_judge for outcome in column.outcomes)
    return missed and not any(isinstance(outcome, Scored) for outcome in column.outcomes)


def _replaces(
    name: str, fresh: Mapping[str, Column], results: Results, like: Results | None
) -> bool:
    """Whether the fresh scores of a metric are of more use than the stored ones."""
    if name not in results.metrics or _is_old_version(name, results):
        return True
    theirs = like.metrics.get(name) if like else None
    return theirs is not None and theirs.signature == fresh[name].summary.signature


def _with_edits(
    name: str,
    stored: Column,
    fresh: Column | None,
    cases: list[Case],
    edits: Mapping[str, frozenset[str]],
) -> Column:
    """The stored column, with a fresh outcome wherever a field that the metric reads was edited."""
    new: list[Outcome] = [_EDITED] * len(cases)
    if fresh and fresh.summary.signature == stored.summary.signature:
        new = fresh.outcomes
    fields = gold_fields(name)
    outcomes = [
        now if fields.intersection(edits.get(case.gold.id, ())) else was
        for case, was, now in zip(cases, stored.outcomes, new, strict=True)
    ]
    return Column(stored.summary, outcomes)


def _stored_column(results: Results, name: str) -> Column:
    outcomes = [
        outcome_in(case, name, trial)
        for case in results.cases
        for trial in range(len(case.trial_cases))
    ]
    return Column(results.metrics[name], outcomes)


def _judged_by(stored: JudgeInfo | None, fresh: JudgeInfo | None) -> JudgeInfo | None:
    """The judge of the updated run. What the cache lacked has failed only its own cases."""
    if fresh is None:
        return stored
    if stored is None or stored.model != fresh.model:
        return structs.replace(fresh, missing_calls=0)
    return structs.replace(stored, served_by=tuple(sorted({*stored.served_by, *fresh.served_by})))
