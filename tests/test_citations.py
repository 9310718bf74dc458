import random

import pytest
from helpers import scores, write_rows

from spanscore.judge.questions import ANSWER_REVIEW
from spanscore.metrics.citations import citation_coverage
from spanscore.model.case import Case, Document, GoldRow, Run
from spanscore.model.outcome import Failed, Scored, Skipped
from spanscore.scoring.survey import survey
from spanscore.text.answers.citations import CitationReader, citable_sentences
from spanscore.text.sentences import without_citations

DOCUMENTS = tuple(Document(id_, "text") for id_ in ("Fares", "doc-7", "Fares", "a, b"))


@pytest.mark.parametrize(
    ("mark", "ranks"),
    [
        ("[2]", (2,)),
        ("[1, 4]", (1, 4)),
        ("[2-3]", (2, 3)),
        ("[1][2]", (1, 2)),
        ("【2】", (2,)),
        ("[^2]", (2,)),
        (r"\[2\]", (2,)),
        ("[citation:2]", (2,)),
        ("`[2]`", (2,)),
        ("`rows[2]`", ()),
        ("[Source 2]", (2,)),
        ("[fares]", (1, 3)),
        ("[source: fares]", (1, 3)),
        ("[doc-7]", (2,)),
        ("[a, b]", (4,)),
        ("[doc-2]", ()),
        ("[9]", ()),
        ("[0]", ()),
        ("[sic]", ()),
        ("(Sources 1, 3 and 4)", (1, 3, 4)),
        ("(see Source 1; Source 2)", (1, 2)),
        ("(Source 2, p. 4)", (2,)),
        ("(doc-7)", (2,)),
        ("(Fares)", (1, 3)),
        ("(Source 9)", ()),
        ("(1999)", ()),
        ("for two (2) days", ()),
        ("¹˒³", (1, 3)),
        ("¹²", (1, 2)),
        ("on 20 m² or 10³ km²", ()),
        ("for x<sup>2</sup>", ()),
        ("[the terms](https://example.com/fares.html)", (1, 3)),
        ("【7:1†source】", (2,)),
        ("[1-9999]", (1, 2, 3, 4)),
    ],
)
def test_citations(mark, ranks):
    assert CitationReader("", DOCUMENTS).cited_passages(f"It is so {mark}.") == ranks


def test_citation_coverage():
    def coverage(answer, documents=DOCUMENTS):
        return citation_coverage(Case(GoldRow("q", "Fee?"), answer=answer, documents=documents))

    assert coverage("It is 5. [1] It is due [fares]. It rose [9]. Pay now.") == Scored(0.5)
    assert coverage("It is 5 [1].", documents=()) == Scored(0.0)
    assert isinstance(coverage("I don't know."), Skipped)
    assert isinstance(coverage("It is 5 [1].", documents=None), Failed)


@pytest.mark.parametrize(
    ("answer", "share"),
    [
        ("It is 5 [1]. It is due [2].\n\nSources:\n[1] Fares\n[2] Terms", 1),
        ("It is 5. It is due.\r\n\r\n**References**\r\n- [1] Fares\r\n- [2] Terms", 0),
        ("It is 5[^1]. It is due.\n\n[^1]: Fares", 0.5),
        ("It is 5.\nSource: [1]", 1),
        ("It is 5.\n\nSources:\n[1]", 1),
        ("It is 5 [1]. Sources differ on this.", 0.5),
        ("## Fees\nIt is 5 [1].\n\n**Dates**\nIt is due.", 0.5),
        ("**It is 5**", 0),
        ('<div class="a"><p>It is 5. <sup><a href="/docs/fares">1</a></sup></p></div>', 1),
        (
            "<h2>Fees</h2><p>It is 5.<sup>1</sup></p><ul><li>It is due</li><li>Pay [2]</li></ul>",
            2 / 3,
        ),
        ("| Plan | Fee |\n|---|---|\n| A | 5 [1] |\n| B | 6 |", 0.5),
        ("Run this:\n```\nprint(rows[1])\n```", 0),
    ],
)
def test_layout_neither_cites_nor_needs_to(answer, share):
    case = Case(GoldRow("q", "Fee?"), answer=answer, documents=DOCUMENTS)
    assert citation_coverage(case) == Scored(share)


PASSAGES = {
    "hours.md": "The pool opens at six.",
    "fees.md": "A swim costs 4 EUR.",
    "pets.md": "Dogs have stayed outside since 2019.",
}
# Each style, for the passage with rank {n}, position {i} from 0 and id {name}.
STYLES = [
    "{claim} [{n}].",
    "{claim}. [{n}]",
    "{claim} (Source {n}).",
    "{claim}. (Source {n})",
    "{claim} (Quelle {n}).",
    "{claim} (source: {name}).",
    "{claim} ({name}).",
    "{claim} ({n}).",
    "{claim}{raised}.",
    "{claim}.{raised}",
    "{claim}.<sup>{n}</sup>",
    "{claim}<sup>[{n}]</sup>.",
    "{claim}[^{n}].",
    "{claim}[^{n}^].",
    "{claim}.^{n}^",
    "{claim} [doc{n}].",
    "{claim} [cite: {n}].",
    "{claim} [ID:{i}].",
    "{claim} [ID: {n}].",
    "{claim} [[{n}]](https://example.com/{name}).",
    "{claim}【4:{i}†{name}】.",
    "{claim}【4:{i}†source】.",
    "{claim} <cite>{name}</cite>.",
    "According to Source {n}, {claim}.",
    "{claim}. **[{n}]**",
    "{claim}. \\[{n}\\]",
    "{claim}. ([Source {n}](https://example.com/{name}))",
    "{claim}. (*Source {n}*)",
    "{claim}. (Source [{n}])",
    "{claim} [S{n}].",
    '{claim}. <a href="/docs/{name}">[{n}]</a>',
    "{claim} [web:{n}].",
    "{claim} (`{name}`).",
]


def answer_in(style):
    return " ".join(
        style.format(claim=text[:-1], n=i + 1, i=i, name=name, raised="¹²³"[i])
        for i, (name, text) in enumerate(PASSAGES.items())
    )


def cited(answers, ids=PASSAGES):
    """For each answer of a run, the passages that the judge is told each sentence cites."""
    documents = tuple(map(Document, ids, PASSAGES.values()))
    cases = [Case(GoldRow("q", "Pool?"), answer=answer, documents=documents) for answer in answers]
    marked = survey(Run("run", cases)).cases
    assert survey(Run("run", marked)).cases == marked
    return [ANSWER_REVIEW.material(case).cites for case in marked]


@pytest.mark.parametrize("style", STYLES)
def test_every_style_cites_the_same_passages_and_leaves_the_same_words(style):
    answer = answer_in(style)
    assert cited([answer]) == [((1,), (2,), (3,))]
    words = without_citations(answer).replace(".", " ").split()
    assert words == " ".join(PASSAGES.values()).replace(".", " ").split()


def test_a_change_of_style_moves_no_gated_metric(cli):
    def gated_scores(answer):
        row = {
            "query": "What about the pool?",
            "gold_facts": ["4 EUR"],
            "reference_answer": "It opens at six, and costs 4 EUR for 2 people.",
            "answer": answer,
            "contexts": [{"id": name, "text": text} for name, text in PASSAGES.items()],
        }
        metrics = cli("score", write_rows("s.jsonl", [row]), "--json").json["metrics"]
        return {name: summary["mean"] for name, summary in metrics.items() if summary.get("gated")}

    answers = [answer_in(style) for style in STYLES]
    answers += [
        answer_in("{claim}[^{n}].") + "\n\n[^1]: hours.md\n[^2]: fees.md\n[^3]: pets.md",
        answer_in("{claim}.{raised}") + "\n\n¹ hours.md\n² fees.md\n³ pets.md",
        answer_in("{claim} [{n}].") + "\n\n**Sources:**\n1. hours.md\n2. fees.md\n3. pets.md",
        answer_in("{claim}. Source: {name}\n"),
    ]
    expected = gated_scores(answers[0])
    assert expected["citation_coverage"] == 1
    assert {answer: gated_scores(answer) for answer in answers} == dict.fromkeys(answers, expected)


def test_a_footnote_says_which_document_its_number_means():
    answer = "It costs 4 EUR[^1]. Dogs stay out[^2].\n\n[^1]: Fees (fees.md), p. 2\n[^2]: pets.md"
    assert cited([answer])[0][:2] == ((2,), (3,))


@pytest.mark.parametrize(
    ("answer", "ranks"),
    [
        ("It opens[^1].\n\n[^1]: invented.pdf", ()),
        ("It opens [1].\n\nSources:\n1. [Hours](https://invented.example/x)", ()),
        ("It opens [2](https://invented.example/x).", ()),
        ("It opens[^1].\n\n[^1]: Opening hours, 2024", (1,)),
        ("It opens [1](#note-1).", (1,)),
        ("Use the value of array[1] for it.", ()),
        ("The pool[1] opens early[2].", (1, 2)),
        ("The number of lanes is two (2).", ()),
        ("The number of lanes is two (1).", (1,)),
    ],
)
def test_an_invented_source_an_index_and_a_repeated_number_cite_nothing(answer, ranks):
    assert cited([answer])[0][0] == ranks


def test_a_link_is_not_called_invented_where_the_ids_are_no_addresses():
    assert cited(["It opens [2](https://example.com/x)."], "abc") == [((2,),)]


@pytest.mark.parametrize(
    ("ids", "answers", "ranks"),
    [
        ("012", ["The pool opens at six [ID:1]."], [(2,)]),
        ("012", ["It opens [0].", "The pool opens at six [1]."], [(1,), (2,)]),
        ("012", ["Dogs stay out [3].", "A swim costs 4 EUR [1]."], [(3,), (1,)]),
        (["71", "2", "35"], ["It opens [71].", "Dogs [35].", "It opens [1]."], [(1,), (3,), ()]),
        (["71", "1", "35"], ["Dogs stay out [3].", "It opens [1]."], [(3,), (1,)]),
        ("312", ["A swim costs 4 EUR [1]."], [(2,)]),
        ("312", ["A swim costs 4 EUR [2]."], [(2,)]),
        ("abc", ["It opens [0].", "It opens [1]."], [(), (1,)]),
        ("abc", ["It opens [0]."] * 3 + ["It costs 4 EUR [1]."], [(1,), (1,), (1,), (2,)]),
    ],
)
def test_a_number_is_an_id_or_a_rank_throughout_a_run(ids, answers, ranks):
    assert [cites for (cites,) in cited(answers, ids)] == ranks


@pytest.mark.parametrize(
    ("template", "share"),
    [
        ("Hello! Thanks for asking. Here is what I found: 1. {} 2. Dogs are banned.", 0.5),
        ("{} I hope this helps! Let me know if you have any other questions.", 1),
        ("Dear Mr. Smith,\n\n{}\n\nEnjoy your swim!\nBest regards,\nThe Support Team", 1),
        ("Thank you for contacting Acme. {} Would you like to hear about the sauna?", 1),
        ("There are 3 rules:\n**1. Hours**\n{}", 1),
        ("Guten Tag,\n\n{} Ich hoffe, das hilft.\n\nMit freundlichen Grüßen", 1),
        ("您好！{}\n希望对您有帮助。", 1),
        ("{} The document must be signed.", 0.5),
        ("{} It is free!", 0.5),
        ("Thanks to a subsidy, the ferry is free. {}", 0.5),
        ("Welcome packs are free for members. {}", 0.5),
        ("{} Please note that cats are banned on board.", 0.5),
        ("{} I hope your swim is pleasant!", 1),
        ("{}\n\nBest regards,\nAnna\nCustomer Support", 1),
        ("{}\n\nMit freundlichen Grüßen\nIhr Serviceteam", 1),
        ("{}\nThanks!\nCats are banned.", 0.5),
        ("{} Please keep dogs outside.", 0.5),
        ("Thanks, it costs 9 EUR. {}", 0.5),
    ],
)
def test_greetings_lead_ins_and_sign_offs_need_no_citation(cli, template, share):
    answer = template.format("It opens at six [1].")
    row = {"id": "q", "query": "Pool?", "answer": answer, "contexts": list(PASSAGES.values())}
    assert scores(cli, [row])["q"]["citation_coverage"] == share


@pytest.mark.parametrize(
    "template", ["{}\n\nAI-generated answers may not be accurate.", '{{"answer": "{}"}}']
)
def test_a_standard_notice_and_a_json_envelope_need_no_citation(cli, template):
    rows = [
        {
            "query": f"When does pool {n} open?",
            "answer": template.format(f"Pool {n} opens at six [1]."),
            "contexts": [f"Pool {n} opens at six."],
        }
        for n in range(12)
    ]
    assert {case["citation_coverage"] for case in scores(cli, rows).values()} == {1}


def test_any_mix_of_marks_cites_only_passages_that_exist():
    rng = random.Random(3)
    bits = [*"[]()【】†:^¹²⁰,-. \n`", "<sup>", "</sup>", "Source ", "ID:", "Sources:\n", "fares"]
    bits += ["0", "1", "4", "99", "٣", "9" * 30, "It is"]
    for _ in range(2000):
        answer = "".join(rng.choices(bits, k=rng.randint(1, 14)))
        reader = CitationReader(answer, DOCUMENTS, by_id=rng.random() < 0.5)
        for sentence in citable_sentences(answer):
            assert set(reader.cited_passages(sentence)) <= {1, 2, 3, 4}
