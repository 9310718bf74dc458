import random
import unicodedata

import pytest
from helpers import sample, scores
from hypothesis import given, settings
from hypothesis import strategies as st

from spanscore.report.html.highlight import highlights
from spanscore.text.facts.index_words import indexed_words, required_words
from spanscore.text.facts.search import SearchedText, fact_phrase

FOUND = [
    ("150 EUR", "The deductible is 150 EUR."),
    ("150 EUR", "THE DEDUCTIBLE IS 150\n  eur"),
    ("150 EUR", "It is 150\u00a0EUR, or 1150 EUR."),
    ("150 EUR", "Either 1150 EUR or 150EUR."),
    ("150EUR", "It is 150 EUR."),
    ("Ålnes terminal", unicodedata.normalize("NFD", "at the ÅLNES terminal")),
    ("driver's licence", "a driver’s licence"),
    ("60日間", "忘れ物は６０日間保管されます"),
    ("保管されます", "忘れ物は保管さ\nれますが"),
    ("서울", "수도는 서울입니다"),
    ("21:40", "It leaves at 21:40."),
    ("Straße", "STRASSE"),
    ("covers manufacturing defects", "It covers manu-\nfacturing defects."),
    ("covers manufacturing defects", "It covers manu- facturing de\u00adfects."),
    ("a well-known rule", "It is a well-\r\n  known rule."),
    ("The fee is 300 EUR per year", "## Fees\nThe fee is **300 EUR** _per_\n> year."),
    ("The fee is **300 EUR**.", "The fee is 300 EUR, payable yearly."),
    ("founded in 1999", "It was founded in <b class='y'>19</b>99.[3]"),
    ("Set max_retries to 5", "Set `max\\_retries` to `5`."),
    (
        "See the refund policy for details",
        'See the [refund policy](a_(b).md "Refunds") for details',
    ),
    ("See the refund policy for details", "See the [refund policy][refunds][^2] for details"),
    ("example.com/refunds", "See the [policy](https://example.com/refunds)."),
    ("example.com/refunds", 'See the <a href="https://example.com/refunds">policy</a>.'),
    ("Gold: 300 EUR", "| Plan | Fee |\n|---|---|\n| Gold | 300 EUR |"),
    ("Plan 1 500 EUR", "<tr><td>Plan 1</td><td>500&nbsp;EUR</td></tr>"),
    ("500 EUR", "<tr><td>1</td><td>500 EUR</td></tr>"),
    ("500 EUR", "In 2019 500 EUR were due."),
    ("R&D isn't > 5%", "R&amp;D isn&#39;t &gt; 5 %"),
    ('der Tarif "Gold" kostet', "der Tarif „Gold“ kostet"),
    ('le tarif "Or" coûte', "le tarif «\u202fOr\u202f» coûte"),
    ("“金卡”年费300元。", "「金卡」年费300元，含税。"),
    ("1,500 EUR", "It is 1\u202f500 EUR."),
    ("-5 °C", "Store at −5℃."),
    ("20 m2", "It has 20 m<sup>2</sup>."),
    ("20 m2", "It has 20 m²."),
    ("in 2019", "It opened in 2019¹."),
    ("300 EUR per year", "300 EUR<sup>1</sup> per year"),
    ("300 EUR per year", '<span hidden id="a">300</span> EUR² per year'),
    ("1/2 tablet", "Take ½ tablet."),
    ("Paris", "a Paris-based firm"),
    ("non-refundable", "It is non‑\nrefundable."),
    ("refundable", "One is non-refundable and one is refundable."),
    ("the US Army", "the U.S. Army"),
    ("总统", "南非总统"),
    ("五天", "第五天"),
    ("Bearer <token>", "Send `Bearer <token>`."),
    ("<br>", "Use <br> there."),
    ("-18℃", "储存温度-18℃"),
    ("at -18 °C", "Store at \\-18 °C."),
    ("9点-18点", "营业时间9点—18点"),
    ("3个工作日-5个工作日", "需要3个工作日—5个工作日"),
    ("İade süresi", "Ürünlerde iade süresi"),
    ("ILIK SU", "ılık su"),
    ("οδός Αθηνάς", "ΟΔΟΣ ΑΘΗΝΑΣ"),
    ("مدة الضمان", "مـدة الضَّمانُ"),
    ("שלום עולם", "שָׁלוֹם עוֹלָם"),
    ("30 يوما", "٣٠ يوما"),
    ("ёлка стоит", "елка стоит"),
    ("Paris is the capital of France", "Paris[1] is the capital[2][a] of France"),
    ("Versicherung", "Versiche¬\nrung"),
    ("東京に行く", "<ruby>東京<rt>とうきょう</rt></ruby>に行く"),
    ("the fee is 30 EUR", "the fee is ~~40~~ 30 EUR"),
    ("10³ cells", "10<sup>3</sup> cells"),
    ("type O-", "It is type O−."),
    ("2016", "She lived 1947-2016."),
    ("가능", "환불가능"),
    ("3-5 days", "It takes 3–5 days."),
    ("ёлка", unicodedata.normalize("NFD", "Ёлка")),
]
NOT_FOUND = [
    ("150 EUR", "The deductible is 1150 EUR."),
    ("150 EUR", "The deductible is 1,150 EUR."),
    ("EUR 150", "The limit is EUR 150,000."),
    ("5%", "a discount of 2.5%"),
    ("60日間", "160日間"),
    ("cat", "the category"),
    ("covered", "It is uncovered."),
    ("the rapist", "a therapist"),
    ("कम", "यह कमी है"),
    ("1 50", "150"),
    ("500 EUR", "The excess is 1 500 EUR."),
    ("500 EUR", "The excess is 1&#8239;500 EUR."),
    ("500 EUR", "The excess is 1,**500** EUR."),
    ("1,500 EUR", "| 1 | 500 EUR |"),
    ("1.5 kg", "It weighs 15 kg."),
    ("5 °C", "Store at -5 °C."),
    ("5 °C", "Store at <b>−</b>5 °C."),
    ("-5 °C", "Store at 5 °C."),
    ("at 5 °C", "Store at -5 °C."),
    ("5 °C", "Store at minus 5 °C."),
    ("about 10", "about 10⁶ cells"),
    ("5 mg", "Take .5 mg daily."),
    ("2 tablets", "Take ½ tablets."),
    ("2 tablets", "Take 1/2 tablets."),
    ("Take 1", "Take 1½ tablets."),
    ("1/2 cups", "Add 1 1/2 cups."),
    ("$5", "It costs $5M."),
    ("$5", "It costs $5 million."),
    ("at 9", "It opens at 9:30."),
    ("Python 3.11", "Python 3.11.2"),
    ("five days", "It takes twenty-five days."),
    ("costs two", "It costs two hundred euros."),
    ("五天", "需要十五天"),
    ("需要十", "需要十五天"),
    ("300", "300万元"),
    ("refundable", "The fare is non-refundable."),
    ("refundable", "The fare is **Non**-\n*refundable*."),
    ("remboursable", "Le billet est non remboursable."),
    ("可退款", "此票不可退款"),
    ("sugar", "It is sugar-free."),
    ("you can", "No, you can't."),
    ("fund", "a re<b>fund</b>"),
    ("cat", "the cat-\negory"),
    ("not refundable", "It is not. Refundable fares cost more."),
    ("C#", "Use C."),
    ("> 5 years", "< 5 years"),
    ("300", '<td width="300">Gold</td>'),
    ("Bearer <token>", "Send Bearer <key>."),
    ("수", "술"),
    ("100円", "1万100円"),
    ("5천원", "2만5천원"),
    ("5천원", "2만 5천원"),
    ("오일", "십오일"),
    ("ห้าวัน", "สิบห้าวัน"),
    ("sept jours", "dix-sept jours"),
    ("5 days", "It takes 3-5 days."),
    ("takes 3", "It takes 3–5 days."),
    ("103 cells", "10³ cells"),
    ("type O-", "type O+"),
    ("type O-", "type O"),
    ("type O", "type O-"),
    ("5度", "マイナス5度"),
    ("가능", "환불 불가능"),
    ("कानूनी", "गैर-कानूनी"),
    ("คืนเงิน", "ไม่คืนเงิน"),
    ("40 EUR", "It is ~~40 EUR~~ 30 EUR."),
    ("40 EUR", "It is <del>40 EUR</del> 30 EUR."),
    ("Read argv[1] first", "Read argv[2] first"),
    ("储存温度-18℃", "储存温度18℃"),
    ("储存温度18℃", "储存温度-18℃"),
    ("5度", "1月气温-5度"),
    ("5度", "1月为-5度"),
    ("5 °C", "Store at \\-5 °C."),
    ("refundable", "It is non\\-refundable."),
]


def sufficiency(cli, pairs):
    rows = [
        sample(str(number), gold_facts=[fact], contexts=[{"id": "a", "text": text}])
        for number, (fact, text) in enumerate(pairs)
    ]
    return [case["context_sufficiency"] for case in scores(cli, rows).values()]


@pytest.mark.parametrize(("pairs", "expected"), [(FOUND, 1), (NOT_FOUND, 0)])
def test_a_fact_is_found_whole_or_not_at_all(cli, pairs, expected):
    assert dict(zip(pairs, sufficiency(cli, pairs), strict=True)) == dict.fromkeys(pairs, expected)


def test_any_run_of_words_is_found_whatever_its_case_and_spacing(cli):
    rng = random.Random(1)
    vocabulary = ["a", "Ab", "15", "1,150", "2.5%", "(x)", "é", "忘れ物", "да", "*", "\\d"]
    pairs = []
    for _ in range(300):
        words = rng.choices(vocabulary, k=8)
        start = rng.randrange(8)
        fact = " ".join(words[start : start + rng.randint(1, 4)])
        pairs.append((fact, rng.choice([" ", "\n", " \t "]).join(words).upper()))
    assert set(sufficiency(cli, pairs)) == {1}


def test_a_fact_cut_by_a_chunk_boundary_is_missing(cli):
    chunks = [{"id": "a", "text": "It takes 30 days. The limit is 150"}, {"id": "a", "text": "EUR"}]
    found = scores(cli, [sample("q", gold_facts=["150 EUR", "30 days"], contexts=chunks)])["q"]
    assert found["context_sufficiency"] == 0.5
    assert found["context_diversity"] == 0.5


def marks_in(passage, fact):
    return highlights(frozenset([passage]), (fact,), are_held=False).get(passage, [])


@pytest.mark.parametrize(
    ("passage", "fact", "marked"),
    [
        ("Not 1150 EUR but 150\n eur.", "150 EUR", ["150\n eur"]),
        ("150 EUR, or 150 Eur.", "150 EUR", ["150 EUR", "150 Eur"]),
        ("🚌 Große Straße 5", "STRASSE 5", ["Straße 5"]),
        ("le cafe\u0301 noir", "café", ["cafe\u0301"]),
        ("日 (日日)", "日日", ["日日"]),
        ("料金は８００円です", "800円", ["８００円"]),
        ("# Fees\nIt is **300**&nbsp;EUR, not 1 300 EUR.", "is 300 EUR.", ["is **300**&nbsp;EUR"]),
        ("<p>All R&amp;D</p> &amp; [co](a.md)", "R&D & co", ["R&amp;D</p> &amp; [co"]),
        ("It is due in May. Ask us.", "It costs 5 EUR. It is due in May.", ["It is due in May"]),
    ],
)
def test_a_fact_is_marked_as_the_passage_spells_it(passage, fact, marked):
    assert [passage[start:end] for start, end in marks_in(passage, fact)] == marked


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("aB ßé😀日\n"), st.text("aBßé日5", min_size=1), st.text("aB ßé😀日\n"))
def test_a_fact_that_stands_alone_is_always_marked(before, fact, after):
    passage = f"{before} ({fact.upper()}) {after}"
    start = len(before) + 2
    assert (start, start + len(fact.upper())) in marks_in(passage, fact)


def test_an_index_never_rules_out_a_text_that_holds_the_fact():
    ruled_out = [
        (fact, text)
        for fact, text in FOUND
        if not required_words(fact_phrase(fact)) <= indexed_words(SearchedText(text))
    ]
    assert ruled_out == []
    assert required_words(fact_phrase("The fee is 1,500 EUR.")) == {
        "the",
        "fee",
        "is",
        "1500",
        "eur",
    }
