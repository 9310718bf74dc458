"""The embedded judge, with its real model. The cases are model-written."""

import json
import subprocess
import sys
from importlib.util import find_spec
from unittest import mock

import pytest

import spanscore
from spanscore.config.judge import JudgeSettings
from spanscore.judge.local.backend import LocalBackend
from spanscore.judge.local.batching import Pair, Reading, run_checks, together
from spanscore.judge.local.method import MODEL, REGRESSION, WEIGHTS, Regression
from spanscore.judge.questions import ANSWER_REVIEW, Material
from spanscore.text.sentences import split_sentences

pytestmark = pytest.mark.xdist_group("local")
needs_extra = pytest.mark.skipif(
    not all(map(find_spec, ("torch", "transformers", "py3langid", "Stemmer"))),
    reason="the local extra is not installed",
)

FARES = (
    "A single ticket costs 4 EUR. A day pass costs 11 EUR and is valid on all ferries. "
    "Dogs are not allowed on the upper deck."
)
STAFF = "Marta Okafor founded the ferry company in 1987. Its head office is in Bergen."
FILLER = " ".join(f"Pier {n} was painted in week {n % 50 + 1}." for n in range(3000))
UNPUNCTUATED = "the quay has a kiosk and a bench " * 300

# An answer, its faithfulness to FARES and STAFF, and anything else that the row has.
ANSWERS = {
    "quoted": ("A single ticket costs 4 EUR.", 1),
    "reworded": ("You pay 11 EUR for a day pass.", 1),
    "two_passages": ("The head office is in Bergen, and a single ticket costs 4 EUR.", 1),
    "invented_detail": ("A day pass includes lunch.", 0),
    "attributed": ("According to passage 2, the company was founded in 1987.", 1),
    "spelled_figure": ("A day pass costs eleven EUR.", 1),
    "invented_figure": ("A single ticket costs 6 EUR.", 0),
    "borrowed_figure": ("A single ticket costs 11 EUR.", 0),
    "swapped_name": ("Ingrid Larsen founded the ferry company in 1987.", 0),
    "dropped_not": ("Dogs are allowed on the upper deck.", 0),
    "added_not": ("A day pass is not valid on all ferries.", 0),
    "opposite_word": (
        "Fares are lower in summer than in winter.",
        0,
        {"contexts": [FARES, "Fares are higher in summer than in winter.", STAFF]},
    ),
    "other_scale": (
        "The new ferry cost 1,500,000 EUR.",
        1,
        {"contexts": [FARES, "The new ferry cost 1.5 million EUR."]},
    ),
    "passage_number": ("In fact, passage 2 clearly states that its head office is in Bergen.", 1),
    "part_of_a_denial": ("Allowed on the upper deck.", 0),
    "half": ("A single ticket costs 4 EUR. Children get a free lunch on board.", 0.5),
    "framed": ("Sure! Here is what I found:\n- A day pass costs 11 EUR.\nI hope this helps.", 1),
    "padded": (f"{FARES} {STAFF} Wifi is free.", 5 / 6),
    "false_lead_in": ("Every ferry has a sauna and a cinema:\n- A day pass costs 11 EUR.", 0.5),
    "declines_and_errs": ("The weekly fare is not specified, but a day pass costs 30 EUR.", 0),
    "declines_and_helps": ("The weekly fare is not specified, but a day pass costs 11 EUR.", 1),
    "echoed_question": ("Bicycles travel free.", 0, {"query": "Do bicycles travel free?"}),
    "plain_words": ("It is free. Parking is included.", 0),
    "opens_with_no": ("No. Dogs are not allowed on the upper deck.", 1),
    "asks_back": ("A single ticket costs 4 EUR. Would you like to book one?", 1),
    "figure_in_a_question": ("Did you know that a single ticket costs 99 EUR?", 0),
    "invented_advice": ("You can check your balance in the ferry app.", 0),
    "other_sign": ("The hold is kept at -5 °C.", 0, {"contexts": ["The hold is kept at 5 °C."]}),
    "other_bound": ("Give it if eGFR is ≤ 30.", 0, {"contexts": ["Give it if eGFR is ≥ 30."]}),
    "same_bound": ("Give it if eGFR is >= 30.", 1, {"contexts": ["Give it if eGFR is ≥ 30."]}),
    "euros_for_dollars": ("The plan costs €40.", 0, {"contexts": ["The plan costs $40 a month."]}),
    "other_blood_type": ("The donor is O-.", 0, {"contexts": ["The donor is O+."]}),
    "regretful": ("Unfortunately, a single ticket costs 4 EUR.", 1),
    "no_context": ("A single ticket costs 4 EUR.", 0, {"contexts": []}),
    "long_context": ("You pay 11 EUR for a day pass.", 1, {"contexts": [f"{FILLER} {FARES}"]}),
    "long_sentence": (
        "Lockers cost 2 EUR.",
        1,
        {"contexts": [f"{UNPUNCTUATED} and lockers cost 2 EUR"]},
    ),
    "long_claim": (
        f"{UNPUNCTUATED[:700]} and a casino worth 9 million",
        0,
        {"contexts": [UNPUNCTUATED]},
    ),
}
PRICE = ("How much is a day pass?", "A day pass costs 11 EUR.")
BOTH = ("What do a ticket and a pass cost?", "A ticket costs 4 EUR and a pass 11 EUR.")
DOGS = ("Can my dog go on the upper deck?", "No, dogs must stay below.")
# A question, its reference, an answer and that answer's correctness.
GRADES = {
    "same": (*PRICE, "The price of a day pass is 11 EUR.", 1),
    "with_extras": (*PRICE, "A day pass costs 11 EUR. Buy it on board. It covers all ferries.", 1),
    "other_figure": (*PRICE, "A day pass costs 14 EUR.", 0),
    "longer_figure": ("How much is a day pass?", "11 EUR", "It is 110 EUR.", 0),
    "denied": ("Where is the head office?", "Bergen", "It is not in Bergen, but in Oslo.", 0),
    "question_echo": (
        "Is the office in Bergen or Oslo?",
        "Bergen",
        "Bergen or Oslo? It is in Oslo.",
        0,
    ),
    "other_letter": ("What do carrots hold?", "Vitamin A", "Vitamin C", 0),
    "other_currency": ("How much is a locker?", "€2", "$2", 0),
    "stray_no": ("Are dogs allowed?", "No", "Dogs are allowed, at no charge.", 0),
    "one_of_two": (*BOTH, "A ticket costs 4 EUR.", 0.5),
    "opposite": (*DOGS, "Yes, dogs must stay below.", 0),
    "bare_no": (*DOGS, "No.", 0.75),
    "refusal_with_facts": (
        *PRICE,
        "The day pass is not mentioned, but a ticket costs 4 EUR.",
        0.25,
    ),
    "any_reference": ("Who founded it?", ["The Okafor family", "Marta Okafor"], "Marta Okafor", 1),
}
OTHERS = {
    "cites_rightly": {"answer": "The head office is in Bergen [2]."},
    "cites_wrongly": {"answer": "The head office is in Bergen [1]."},
    "cites_a_copy": {
        "answer": "Its head office is in Bergen [3].",
        "contexts": [STAFF, FARES, STAFF],
    },
    "recalled": {
        "answer": "I don't know.",
        "reference_answer": "A single ticket is 4 EUR. Pensioners travel at half price.",
    },
    "german": {"query": "Was kostet eine Tageskarte?", "answer": "Sie kostet 11 EUR."},
    "german_answer": {"answer": "Eine Tageskarte kostet elf Euro und gilt auf allen Fähren."},
    "chinese_context": {
        "answer": "A pass costs 11 EUR.",
        "contexts": ["一日通票的价格是十一欧元，所有渡轮均可使用。"],
    },
}


def row(id_, **fields):
    return {"id": id_, "query": "What should I know?", "contexts": [FARES, STAFF]} | fields


def write(folder, rows, settings=""):
    (folder / "gate.toml").write_text(f'[judge]\nmodel = "local"\n{settings}', encoding="utf-8")
    (folder / "run.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    return folder / "run.jsonl"


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """One run of all the cases, so that the model is loaded once."""
    import torch

    from spanscore.judge.local.model import download

    torch.set_num_threads(1)  # Other tests have the other cores, and idle threads spin.
    download()
    folder = tmp_path_factory.mktemp("local")
    rows = [row(id_, answer=answer, **dict(*more)) for id_, (answer, _, *more) in ANSWERS.items()]
    rows += [
        row(id_, query=query, reference_answer=reference, answer=answer, contexts=[])
        for id_, (query, reference, answer, _) in GRADES.items()
    ]
    rows += [row(id_, **fields) for id_, fields in OTHERS.items()]
    with mock.patch("socket.getaddrinfo", side_effect=OSError) as look_up:
        results = spanscore.score(write(folder, rows), config=folder / "gate.toml")
    look_up.assert_not_called()  # once the model is here, nothing touches the network
    return folder, results, {case.id: case for case in results.cases}


@needs_extra
class TestWithTheModel:
    @pytest.mark.parametrize("name", ANSWERS)
    def test_faithfulness(self, judged, name):
        case = judged[2][name]
        assert case.scores["faithfulness"] == ANSWERS[name][1], case.findings["faithfulness"]

    @pytest.mark.parametrize("name", GRADES)
    def test_correctness(self, judged, name):
        case = judged[2][name]
        assert case.scores["answer_correctness"] == GRADES[name][3], case.findings

    @pytest.mark.parametrize(
        ("name", "reason"),
        [
            ("invented_figure", "The context lacks 6."),
            ("borrowed_figure", "The context has 4 where this has 11."),
            ("dropped_not", "The context says: Dogs are not allowed on the upper deck."),
            ("invented_advice", "The closest sentences lack: check, balance, app."),
        ],
    )
    def test_a_rejection_says_what_is_wrong(self, judged, name, reason):
        [verdict] = judged[2][name].findings["faithfulness"].verdicts
        assert verdict.reason == reason

    def test_a_true_sentence_must_cite_a_passage_that_supports_it(self, judged):
        for name, support in {"cites_rightly": 1, "cites_wrongly": 0, "cites_a_copy": 1}.items():
            scores = judged[2][name].scores
            assert (scores["faithfulness"], scores["citation_support"]) == (1, support), name

    def test_context_recall_reads_the_reference(self, judged):
        assert judged[2]["recalled"].scores["context_recall"] == 0.5

    @pytest.mark.parametrize("name", ["german", "german_answer", "chinese_context"])
    def test_other_languages_fail_and_are_not_scored(self, judged, name):
        case = judged[2][name]
        assert case.scores["faithfulness"] is None
        assert "only English" in case.failed["faithfulness"]

    def test_it_names_its_model_and_leaves_out_what_it_cannot_judge(self, judged):
        results = judged[1]
        assert results.judge.served_by[0].startswith(f"{MODEL}@")
        assert "answer_relevancy" not in results.metrics

    def test_a_warm_cache_needs_neither_the_extra_nor_the_model(self, judged):
        folder, results, _ = judged
        done = run_without_extra(folder, "--metrics", "answer_correctness,context_recall", "--json")
        assert done.returncode == 0, done.stderr
        for name, summary in json.loads(done.stdout)["metrics"].items():
            assert summary["mean"] == results.metrics[name].mean

    def test_a_copy_of_the_model_shares_its_verdicts(self, judged, cli, tmp_path):
        from spanscore.judge.local.model import download

        cache = (judged[0] / "judge-cache.jsonl").read_bytes()
        (tmp_path / "judge-cache.jsonl").write_bytes(cache)
        rows = [row("q", answer=ANSWERS["reworded"][0])]
        write(tmp_path, rows, f"model_path = {json.dumps(str(download()))}")
        done = cli("score", "run.jsonl", "--metrics", "faithfulness", "--offline", "--json")
        assert done.json["metrics"]["faithfulness"]["mean"] == 1

    def test_other_weights_are_not_served_its_verdicts(self, judged, cli, tmp_path):
        cache = (judged[0] / "judge-cache.jsonl").read_bytes()
        (tmp_path / "judge-cache.jsonl").write_bytes(cache)
        (tmp_path / "other").mkdir()
        (tmp_path / "other" / WEIGHTS).write_bytes(b"not a model")
        write(tmp_path, [row("q", answer=ANSWERS["reworded"][0])], 'model_path = "other"')
        done = cli("score", "run.jsonl", "--metrics", "faithfulness")
        assert done.code == 2
        assert "cannot be loaded as a model" in done.text

    def test_its_readings_are_those_of_the_unaltered_network(self, judged):
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        from spanscore.judge.local.model import EntailmentModel, download

        pairs = [Pair(STAFF, "Marta Okafor lives in Bergen."), Pair(FARES * 4, "Dogs stay below.")]
        plain = AutoModelForSequenceClassification.from_pretrained(download(), dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(download())
        readings = EntailmentModel(download(), torch.float32).read(pairs)
        for pair, reading in zip(pairs, readings, strict=True):
            with torch.inference_mode():
                [scores] = plain(**tokenizer(*pair, return_tensors="pt")).logits.softmax(-1)
            expected = {label: float(scores[at]) for at, label in plain.config.id2label.items()}
            assert reading == pytest.approx(
                (expected["entailment"], expected["contradiction"]), rel=1e-3
            )

    def test_text_that_the_model_cannot_see_whole_fails(self):
        from spanscore.judge.local.answering import reply_to
        from spanscore.judge.local.model import TOO_LONG

        material = Material(passages=(FARES,), sentences=(ANSWERS["reworded"][0],))
        check = reply_to(ANSWER_REVIEW, material, REGRESSION)
        [reply] = run_checks([check], lambda pairs: [TOO_LONG] * len(pairs))
        assert "read it whole" in reply.reason


def review(sentence, read):
    """The verdict on the first sentence of a long answer, whose others are quotations."""
    from spanscore.judge.local.support import review_sentences

    sentences = (sentence, *split_sentences(f"{FARES} {STAFF}"))
    material = Material(passages=(FARES, STAFF), sentences=sentences)
    return run_checks([review_sentences(material, REGRESSION)], read)[0][1]


@needs_extra
def test_the_network_does_not_read_what_it_could_not_change():
    def read(pairs):
        pytest.fail(f"read {pairs}")

    assert review("Marta Okafor founded the ferry company.", read).verdict == "supported"
    assert review("A day pass costs 99 EUR.", read).verdict == "unsupported"


@needs_extra
@pytest.mark.parametrize("name", ["reworded", "swapped_name", "dropped_not", "invented_advice"])
def test_less_entailment_never_helps_a_sentence(name):
    """Skipping the network is sound only while this holds."""
    assert min(REGRESSION.coefficients.values()) >= 0
    readings = [Reading(1, 0), Reading(0.5, 0), Reading(0.01, 0), Reading(0, 0.5), Reading(0, 1)]
    supported = [
        review(ANSWERS[name][0], lambda pairs, r=r: [r] * len(pairs)).verdict == "supported"
        for r in readings
    ]
    assert supported == sorted(supported, reverse=True)
    assert not supported[-1]


def test_another_regression_is_another_judge(monkeypatch):
    backend, material = LocalBackend(JudgeSettings(model="local")), Material(passages=(FARES,))
    before = backend.signature(ANSWER_REVIEW), backend.request(ANSWER_REVIEW, material)
    refitted = Regression(REGRESSION.intercept, REGRESSION.coefficients | {"new_words": 9})
    monkeypatch.setattr("spanscore.judge.local.backend.REGRESSION", refitted)
    assert backend.signature(ANSWER_REVIEW) != before[0]
    assert backend.request(ANSWER_REVIEW, material) != before[1]


def run_without_extra(folder, *flags):
    program = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'transformers', 'huggingface_hub', "
        "'py3langid', 'Stemmer']))\n"
        "from spanscore.cli.app import main\n"
        "main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", program, "score", "run.jsonl", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_a_miss_without_the_extra_says_what_to_install(tmp_path):
    write(tmp_path, [row("q", answer="A day pass costs 11 EUR.")])
    done = run_without_extra(tmp_path, "--metrics", "faithfulness")
    assert done.returncode == 3
    assert "`local` extra" in " ".join(done.stderr.split())


def test_a_metric_that_it_cannot_judge_is_refused_by_name(cli, tmp_path):
    write(tmp_path, [row("q", answer="A day pass costs 11 EUR.")])
    done = cli("score", "run.jsonl", "--metrics", "answer_relevancy")
    assert done.code == 2
    assert "answer_relevancy cannot be measured: it needs a chat judge" in done.text


def test_a_folder_without_a_model_is_an_error(cli, tmp_path):
    write(tmp_path, [row("q", answer="A day pass costs 11 EUR.")], 'model_path = "nowhere"')
    done = cli("score", "run.jsonl", "--metrics", "faithfulness")
    assert done.code == 2
    assert f"a folder that holds {WEIGHTS}" in done.text


def test_inquiries_share_rounds_and_each_gets_its_own_readings():
    def echo(*numbers):
        found = []
        for number in numbers:
            [reading] = yield [Pair(str(number), "")]
            found.append(reading.entailed)
        return found

    rounds = []

    def read(pairs):
        rounds.append(len(pairs))
        return [Reading(int(pair.premise), 0) for pair in pairs]

    checks = [echo(), echo(1, 2, 3), together([echo(4), echo(5, 6)])]
    assert run_checks(checks, read) == [[], [1, 2, 3], [[4], [5, 6]]]
    assert rounds == [3, 2, 1]
