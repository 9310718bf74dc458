"""Passages as gold: the scores follow the text that was retrieved, and not its chunking."""

import io
import random
from statistics import fmean

import pytest
from helpers import sample, scores, write_rows
from rich.console import Console

from bench.retrieval.evidence import Stretch, count_by_offsets, cut, score
from spanscore.commands.inspect.facts import show_facts
from spanscore.metrics.context import evidence_recall
from spanscore.model.case import Case, Document, GoldRow
from spanscore.text.facts.cuts import SHORTEST_PART
from spanscore.text.facts.evidence import measure_overlap, missing_facts

RETURNS = "Parcels may be returned within thirty days of delivery."
REFUNDS = "Refunds take five working days after the parcel arrives."
SHIPPING = "Shipping costs are refunded only for faulty goods."
POLICY = f"{RETURNS} {REFUNDS} {SHIPPING}"
OTHER = "Our offices are open on all weekdays."
EVIDENCE = "context_sufficiency,evidence_recall,evidence_precision"
RANKING = "recall@1,recall@3,precision@3,hit@1,mrr,ndcg@3"


def measured(cli, facts, contexts, metrics):
    row = sample("q", relevant="", gold_facts=facts, contexts=contexts)
    found = scores(cli, [row], "--metrics", metrics)["q"]
    return [found[name] for name in metrics.split(",")]


def letters(text):
    return sum(map(str.isalnum, text))


def pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def invented_prose(rng, sentences):
    """Sentences of invented words, with the figures and punctuation that a cut can fall inside."""

    def word():
        invented = "".join(rng.choices("abdeiklmnorstu", k=rng.randint(5, 8)))
        return rng.choice([invented] * 8 + [f"{invented},", f"{rng.randint(1000, 9999):,}.5 EUR"])

    return [
        " ".join(["Then", *(word() for _ in range(rng.randint(4, 18))), "follows."])
        for _ in range(sentences)
    ]


@pytest.mark.parametrize("size", [120, 300, 700])
def test_the_evidence_metrics_agree_with_a_count_by_offsets(size):
    rng = random.Random(size)
    sentences = invented_prose(rng, 40)
    corpus = {"d": " ".join(sentences)}
    chunks = cut(Stretch("d", 0, len(corpus["d"])), size, 0.2)
    rows = [
        {"query": f"Part {n}?", "relevant_docs": ["d"], "gold_facts": [" ".join(passage)]}
        for n in range(30)
        for passage in [sentences[n : n + rng.randint(2, 5)]]
    ]
    contexts = [rng.sample(chunks, len(chunks) // 2) for _ in rows]
    errors = []
    for row, context, case in zip(rows, contexts, score(corpus, rows, contexts), strict=True):
        recall, precision = count_by_offsets(corpus, row, context)
        # Offsets count spaces too, and a part too short to be trusted may lie at either end.
        margin = 0.02 + 2 * SHORTEST_PART / letters(row["gold_facts"][0])
        assert case["evidence_recall"] == pytest.approx(recall, abs=margin)
        errors.append(abs(case["evidence_recall"] - recall))
        assert case["evidence_precision"] == pytest.approx(precision, abs=0.02)
    assert fmean(errors) < 0.02


def test_the_same_text_scores_the_same_however_it_is_cut(cli):
    rng = random.Random(5)
    rows = []
    for number in range(60):
        sentences = invented_prose(rng, 6)
        chunks = pieces(" ".join(sentences), rng.randint(40, 300))
        dress = rng.choice(["{}", "# Terms\n{}", "Terms: {}", "[7] {}", "{}\n\nSource: terms.md"])
        chunks = [dress.format(chunk) for chunk in rng.sample(chunks, len(chunks))]
        facts = [" ".join(sentences[1:5])]
        rows.append(sample(f"q{number}", relevant="", gold_facts=facts, contexts=chunks))
    found = scores(cli, rows, "--metrics", EVIDENCE).values()
    assert {(case["context_sufficiency"], case["evidence_recall"]) for case in found} == {(1, 1)}


@pytest.mark.parametrize(
    "link",
    ["[new customers](https://example.org/a/terms)", '<a href="/a/b.html">new customers</a>'],
)
def test_a_cut_inside_a_link_loses_no_text(link):
    fact = f"Setup is free for all {link} in the first&nbsp;year of the contract."
    for at in range(1, len(fact) - 1):
        overlap = measure_overlap((fact,), (fact[at:], fact[:at]))
        assert overlap.shared == overlap.facts, fact[:at]


@pytest.mark.parametrize("joint", ["\n\n", "\n---\n", "\n[2] ", "\n</doc>\n<doc id=2>\n"])
def test_an_unsplit_context_is_cut_between_its_chunks_and_not_at_every_line(joint):
    def recall(context):
        return evidence_recall(Case(GoldRow("q", "?", gold_facts=(POLICY,)), context=context)).value

    assert recall(joint.join(reversed(pieces(POLICY, 40)))) == 1
    assert recall(REFUNDS.replace("days ", "days\nnot\n")) == 0


def test_a_passage_counts_by_its_sentences_and_by_its_text(cli):
    context = [RETURNS, RETURNS, f"{OTHER} Refunds take five working"]
    held = letters(RETURNS) + letters("Refunds take five working")
    assert measured(cli, [POLICY], context, EVIDENCE) == pytest.approx(
        [1 / 3, held / letters(POLICY), held / letters("".join(context))]
    )


@pytest.mark.parametrize(
    ("fact", "contexts", "expected"),
    [
        ("150 EUR", ["The limit is 15", "0 EUR a day."], [0, 1]),
        ("150 EUR", ["The limit is 2,150", "EUR a day."], [0, 0]),
        ("150 EUR", ["The limit is 150", OTHER], [0, 0]),
        (REFUNDS, [REFUNDS.replace("five", "nine")], [0, 0]),
        ("The glass deductible is 75 EUR", ["Ask about the glass deductible."], [0, 0]),
        (f"See below. {POLICY}", [f"{OTHER} See below."], [0, 0]),
        (f"See below. {POLICY}", ["See below.", POLICY], [1, 1]),
        (POLICY[3:-4], [RETURNS, REFUNDS, SHIPPING], [1, 1]),
        (f"## Returns\n1. {RETURNS}\n2. **{REFUNDS}**", ["Returns", RETURNS, REFUNDS], [1, 1]),
        (
            "包裹可在三十天内退回。退款需要五个工作日。",
            ["包裹可在三十天内退回。退款需", "要五个工作日。"],
            [1, 1],
        ),
        (POLICY, [], [0, 0]),
        (REFUNDS, [REFUNDS.replace("days ", "days\nnot\n")], [0, 0]),
        (REFUNDS, [REFUNDS.replace("days ", "days\n\nor more\n\n")], [0, 0]),
        (
            "The deductible for cars is 500 EUR for each claim.",
            ["The deductible for cars is\n900 EUR.\nFor boats it is\n500 EUR for each claim."],
            [0, 0],
        ),
        ("500 EUR", ["Route number 500", "EUR is the currency."], [0, 0]),
    ],
)
def test_only_the_gold_text_itself_counts(cli, fact, contexts, expected):
    assert measured(cli, [fact], contexts, EVIDENCE)[:2] == expected


THAI = "ท่าเรือเปิดให้บริการหลังจากข้อพิพาทอันยาวนาน เทศบาลจ่ายเงินจำนวนมากเพื่อซื้อปั้นจั่นตัวแรก"
PETS = "Are dogs allowed on board? {}. Are cats allowed on board? {}."


@pytest.mark.parametrize(
    ("fact", "contexts", "sufficiency", "mrr"),
    [
        (f"## Questions and answers\n{REFUNDS}", [f"## Questions and answers\n{OTHER}"], 0, 0),
        (f"Questions and answers\n{REFUNDS}", [f"Questions and answers\n{OTHER}", REFUNDS], 1, 0.5),
        (PETS.format("No", "Yes"), [PETS.format("Yes", "No")], 0.5, 1),
        (PETS.format("No", "Yes"), PETS.format("No", "Yes").split(". "), 1, 1),
        ("Closed Mondays. Free entry.", [OTHER, "Free entry."], 0.5, 0.5),
        ("Colour: red\nWeight: 5kg", ["Colour: red\nSize: L\nWeight: 5kg"], 1, 1),
        ("Yahoo! Mail", ["Mail is slow."], 0, 0),
        (THAI, pieces(THAI, 60), 1, 1),
        (THAI, THAI.split()[1:], 0.5, 1),
    ],
)
def test_headings_and_short_sentences_count_in_their_place(cli, fact, contexts, sufficiency, mrr):
    assert measured(cli, [fact], contexts, "context_sufficiency,mrr") == [sufficiency, mrr]


def test_cutting_the_same_context_into_sentences_passes_the_gate(cli):
    for name, contexts in {"old": [POLICY], "new": [RETURNS, REFUNDS, SHIPPING]}.items():
        fields = {"relevant": "", "gold_facts": [POLICY], "contexts": contexts}
        write_rows(f"{name}.jsonl", [sample(f"q{n}", **fields) for n in range(30)])
    assert cli("gate", "new.jsonl", "--baseline", "old.jsonl").code == 0


@pytest.mark.parametrize(
    ("facts", "contexts", "expected"),
    [
        (["thirty days"], [OTHER, RETURNS], [0, 1, 1 / 3, 0, 0.5, 0.6309]),
        (["thirty days"], [RETURNS, RETURNS, POLICY], [1, 1, 1 / 3, 1, 1, 1]),
        (["thirty days", "faulty goods"], [POLICY], [1, 1, 1 / 3, 1, 1, 1]),
        (["thirty days", "faulty goods"], [RETURNS, SHIPPING], [0.5, 1, 2 / 3, 1, 1, 1]),
        (["thirty days", "a year"], [RETURNS], [0.5, 0.5, 1 / 3, 1, 1, 1 / 1.6309]),
        ([POLICY], [RETURNS, REFUNDS, SHIPPING], [1, 1, 1 / 3, 1, 1, 1]),
        ([POLICY], [RETURNS, OTHER, SHIPPING], [1 / 3, 2 / 3, 1 / 3, 1, 1, 0.5]),
        ([POLICY], [OTHER], [0] * 6),
    ],
)
def test_a_row_without_ids_is_ranked_by_its_facts(cli, facts, contexts, expected):
    assert measured(cli, facts, contexts, RANKING) == pytest.approx(expected, abs=1e-4)


def test_facts_rank_as_documents_do_where_each_has_its_own(cli):
    rng = random.Random(2)
    by_id, by_fact = [], []
    for number in range(100):
        ranking = rng.choices("bcdefgh", k=rng.randint(0, 6))
        relevant = rng.sample("bcdefgh", rng.randint(1, 5))
        by_id.append(sample(f"q{number}", ranking, relevant))
        facts = [f"Text of {name}" for name in relevant]
        by_fact.append(sample(f"q{number}", ranking, "", gold_facts=facts))
    expected, found = (scores(cli, rows, "--metrics", RANKING) for rows in (by_id, by_fact))
    for name in RANKING.split(","):
        assert [case[name] for case in found.values()] == [c[name] for c in expected.values()]


def shown(case):
    file = io.StringIO()
    show_facts(Console(file=file, width=200, markup=False), case)
    return " ".join(file.getvalue().split())


def test_inspect_says_where_each_fact_is_or_what_comes_nearest():
    facts = (
        "thirty days",
        "take nine working days",
        "faulty goods",
        "open on all weekdays",
        POLICY,
    )
    documents = (
        Document("returns", RETURNS.replace("thirty", "**thirty**")),
        Document("refunds", f"{REFUNDS} Our offices are open on"),
        Document(None, "all weekdays.\x1b[2J"),
    )
    candidates = (*documents, Document("shipping", SHIPPING))
    gold = GoldRow("q", "Returns?", gold_facts=facts)
    text = shown(Case(gold, documents=documents, candidates=candidates))
    assert "thirty days found in passage 1 (returns)" in text
    assert "nine working days not found nearest, in passage 2 (refunds): Refunds take five" in text
    assert "faulty goods not found in the context, but is in candidate 4 (shipping)" in text
    assert "weekdays not found whole: a chunk boundary cuts it, and the context has 100%" in text
    assert "2 of 3 sentences found sentence 1: found in passage 1 (returns)" in text
    assert "\x1b" not in text
    assert "Not looked for" in shown(Case(gold))
    assert "found in the unsplit context" in shown(Case(gold, context=POLICY))


def test_any_text_holds_itself_and_scores_within_range():
    rng = random.Random(4)
    bits = [*"ab 15.,-\n*[]()|#>五。½ßİ\u0301\ud83d\0¹²:ﷺ٣", "<b>", "</td>", "&amp;", "](a.md)"]
    bits += ["One two three. ", "Four five six seven eight. ", "1. ", "2. ", " million"]
    for _ in range(1500):
        text = "x" + "".join(rng.choices(bits, k=rng.randint(0, 16)))
        at = rng.randrange(len(text))
        assert missing_facts([text], [text]) == []
        overlap = measure_overlap((text[at:],), (text[: at + 3], text[at + 3 :], text[::-1]))
        assert 0 <= overlap.shared <= overlap.facts
