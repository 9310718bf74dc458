"""The quick form of `python -m bench breakage`: the same changes, on the experiment's corpus."""

import json

import pytest
from conftest import ROOT

from bench.breakage import blind, known
from bench.breakage.trial import Bench
from bench.experiment.chunking import load_corpus

pytestmark = pytest.mark.xdist_group("breakage")
HARMLESS = [each for each in known.HARMLESS + blind.HARMLESS if each is not blind.WarmAnswerCache]


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    corpus = {name: " ".join(text.split()) for name, text in load_corpus().items()}
    rows = (ROOT / "gold.jsonl").read_text(encoding="utf-8").splitlines()
    bench = Bench(corpus, [json.loads(row) for row in rows], tmp_path_factory.mktemp("breakage"))
    baseline = bench.baseline("full rows")
    return lambda pipeline: bench.gate(pipeline, baseline, "full rows")


@pytest.mark.parametrize("pipeline", known.BREAKAGES + blind.BREAKAGES)
def test_a_broken_pipeline_is_stopped_with_no_judge_and_no_settings(gate, pipeline):
    is_stopped, words = gate(pipeline)
    assert is_stopped, words
    assert not words.startswith("refused")


@pytest.mark.parametrize("pipeline", HARMLESS)
def test_a_harmless_change_goes_ahead(gate, pipeline):
    is_stopped, words = gate(pipeline)
    assert not is_stopped, words


def test_questions_served_from_a_cache_leave_retrieval_unchecked(gate):
    _, words = gate(blind.WarmAnswerCache)
    assert words.startswith("inconclusive: No verdict is possible on recall@1")
