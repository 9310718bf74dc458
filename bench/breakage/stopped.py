"""Which changes of a pipeline the gate stops, with no judge and no settings."""

from pathlib import Path

from bench.breakage import blind, known
from bench.breakage.trial import GOLD_FORMS, Bench, read_xquad
from bench.markdown import table

# Each kind of change, with its pipelines and whether they should be stopped.
KINDS = {
    "Breakages": (known.BREAKAGES + blind.BREAKAGES, True),
    "Harmless changes": (known.HARMLESS + blind.HARMLESS, False),
}


def tables():
    bench = Bench(*read_xquad(), Path.cwd())
    baselines = {form: bench.baseline(form) for form in GOLD_FORMS}
    counts, mistakes = [], []
    for kind, (pipelines, should_stop) in KINDS.items():
        stopped = dict.fromkeys(GOLD_FORMS, 0)
        for pipeline in pipelines:
            for form, baseline in baselines.items():
                stops, words = bench.gate(pipeline, baseline, form)
                stopped[form] += stops
                if stops != should_stop:
                    mistakes.append([pipeline.__doc__, form, words.partition(":")[0]])
        counts.append([kind, *(f"{count} of {len(pipelines)}" for count in stopped.values())])
    yield table(["Stopped today", *map(str.capitalize, GOLD_FORMS)], counts)
    if mistakes:
        yield table(["What it gets wrong", "Gold set", "Verdict"], mistakes)
