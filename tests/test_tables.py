"""Gold sets and samples, as people keep them."""

import csv
import io
import json

import pytest
from helpers import sample, scores, write_rows
from hypothesis import given, settings
from hypothesis import strategies as st

from spanscore.errors import InputError
from spanscore.model.case import Document, ExpectedTool, GoldRow, ToolCall, Usage
from spanscore.scoring.file_kind import file_kind
from spanscore.tables import reader
from spanscore.tables.dataset import Dataset
from spanscore.tables.gold import load_gold, question_id
from spanscore.tables.samples import load_samples

ROWS = [
    {"id": "q1", "query": "Fare to Ålnes?", "relevant_docs": ["a", "b"], "gold_facts": ["150 kr"]},
    {"id": "q2", "query": "忘れ物は?", "answerable": False},
]
GOLD = [
    GoldRow("q1", "Fare to Ålnes?", {"a": 1, "b": 1}, ("150 kr",)),
    GoldRow("q2", "忘れ物は?", answerable=False),
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CSV = """id,query,relevant_docs,gold_facts,answerable
q1,Fare to Ålnes?,a|b,150 kr,
q2,忘れ物は?,,,no
"""


@pytest.fixture
def file(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff\n" + LINES.replace("\n", "\r\n\r\n"),
        "// exported on Monday\n" + LINES,
        LINES.replace('"answerable"', '"reference": NaN, "answerable"'),
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        json.dumps({"version": 1, "goldens": ROWS}),
        json.dumps({"examples": ROWS}, indent=2),
        "".join(json.dumps(row, indent=1) for row in ROWS),
        f"```json\n{json.dumps(ROWS, indent=2)}\n```\n",
        CSV,
        CSV.encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CSV.replace(",", ";"),
        "Questions, spring edition\n\n" + CSV + ",,,,\n\n",
        CSV.replace("id,query,relevant_docs", "ID, Question ,Relevant Docs").replace("\n", ",\r"),
        CSV.replace("a|b", '"[""a"", ""b""]"').replace("150 kr", "['150 kr']"),
        CSV.replace("a|b", "\"['a'\n 'b']\""),
        CSV.replace("a|b", '"[a, b]"').replace(",no", ",FALSE"),
        CSV.replace("a|b", "\"{'a': 1, 'b': 1}\""),
    ],
    ids=lambda content: str(len(content)),
)
def test_every_way_of_saving_a_gold_set_gives_the_same_rows(file, content):
    assert load_gold(file(content)) == GOLD


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no rows"),
        ("id,query\n", "holds no rows"),
        ("[]", "holds no rows"),
        (LINES + '\n{"id": "q3", "query": "Cut', "line 4: is not valid JSON .* Mend"),
        ('{"id": "q0", "query" "x"}\n' + LINES, "line 1: is not valid JSON"),
        (json.dumps(ROWS, indent=1)[:-2], "is not valid JSON"),
        (LINES + '"text"\n', "line 3: is not a row"),
        (LINES + LINES, "line 3: the id 'q1' is already used on line 1. Give"),
        (json.dumps(ROWS * 2, indent=1), "line 18: the id 'q1' is already used on line 2"),
        (CSV + 'q3,"Two\nlines"\nq1,Again\n', "line 6: the id 'q1' is already used on line 2"),
        (CSV + 'q3,"Never closed\nq4,x\n', "line 4: is not valid CSV"),
        ("id,query\nq1,Tea, or coffee?\n", "line 2: has 3 cells.* double quotes"),
        ("id,query,Query\nq1,a,b\n", "two columns named"),
        ("id,frage\nq1,Wo?\n", "no column holds the question.*'frage'"),
        (CSV + "q3,,a\n", "line 4: 'query' is empty"),
        (CSV.replace(",no", ",maybe"), "line 3: 'answerable' must be true or false"),
        (CSV.replace("a|b", '"a, b"'), "line 2: .*one id or several"),
        (CSV.replace("150 kr", "['150 kr"), "line 2: 'gold_facts' starts like a list"),
        (
            '{"query": "Q", "relevant_docs": {"a": "high"}}',
            "'a' the grade 'high', which must be a number",
        ),
        ('{"query": "Q", "expected_tools": [{"arguments": {}}]}', "Write each tool as its name"),
        ('{"question": ["A?", "B?"]}', "must be one text"),
        ('{"query": "Q", "relevant_docs": "a, b"}', "one id or several"),
        (b"PAR1\x15\0", "a Parquet file"),
        (b"PK\3\4\x14\0\6\0", "not text"),
        ('{"query": ' + "[" * 100_000, "levels deep"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_place(file, content, message):
    with pytest.raises(InputError, match=f"rows.csv.*{message}"):
        load_gold(file(content))


def test_a_table_that_a_cell_quotes_is_not_taken_for_the_header(file):
    quoted = "Fees\n| id | question | answer | model | tags |\n| 1 | 2 | 3 | 4 | 5 |"
    [row] = load_gold(file(f'id,query\nq1,"{quoted}"\n'))
    assert (row.id, row.query) == ("q1", quoted)


def test_a_row_past_the_limit_is_refused(file, monkeypatch):
    monkeypatch.setattr(reader, "MAX_ROW", 200)
    with pytest.raises(InputError, match="line 3: is longer than"):
        load_gold(file(LINES + json.dumps({"query": "x" * 300})))


def test_bad_gold_sets_exit_2(cli):
    write_rows("samples.jsonl", [sample("q1")])
    done = cli("score", "samples.jsonl", "--gold", "absent.jsonl")
    assert (done.code, done.out) == (2, "")
    assert "absent.jsonl: does not exist" in done.text


texts = st.text(st.characters(categories=("L", "N", "P", "S", "Zs")) | st.just("\n"), max_size=12)
words = texts.map(lambda text: f"a{text}z")


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(words, st.lists(words, max_size=3)), min_size=1, max_size=3), st.data())
def test_any_text_survives_csv(tmp_path_factory, rows, data):
    out, spell = io.StringIO(), data.draw(st.sampled_from([json.dumps, repr]))
    writer = csv.writer(out, delimiter=data.draw(st.sampled_from(",;\t")))
    writer.writerow(["id", "query", "gold_facts"])
    writer.writerows([n, query, spell(facts)] for n, (query, facts) in enumerate(rows))
    path = tmp_path_factory.mktemp("csv") / "gold.csv"
    path.write_bytes(out.getvalue().encode())
    assert [(row.query, list(row.gold_facts)) for row in load_gold(path)] == rows


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([LINES, CSV, json.dumps(ROWS, indent=1)]), st.data())
def test_a_damaged_file_loads_or_is_refused(tmp_path_factory, whole, data):
    at, cut = data.draw(st.integers(0, len(whole))), data.draw(st.integers(0, 9))
    noise = data.draw(st.text("[]{}\"',:|\\\n\r0-.e#", max_size=3))
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes((whole[:at] + noise + whole[at + cut :]).encode())
    file_kind(path)
    try:
        assert all(row.id and row.query for row in load_gold(path))
    except InputError as error:
        assert "damaged.csv" in str(error)


def test_a_misspelt_column_is_pointed_out(file, caplog):
    load_gold(file(LINES + '{"id": "q3", "query": "Q", "relevent_docs": ["a"], "owner": "Al"}'))
    [warning] = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert "line 3: 'relevent_docs'" in warning and "Did you mean 'relevant_docs'?" in warning


def test_derived_ids_ignore_order_case_and_spacing(file):
    one = load_gold(file("question,reference\nWho is it?,Al\nWhere?,Here\n"))
    other = load_gold(file("question,reference\nWHERE?,There\nwho  is it?,Al\n"))
    assert [row.id for row in one] == [row.id for row in reversed(other)]
    assert one[0].id == question_id("Who is it?") != one[1].id


def test_rows_that_share_a_question_stay_apart_unless_they_are_the_same(file):
    rows = load_gold(file("query,reference,conversation\nQ,a,\nQ,a,\nQ,b,\nQ,a,c1\nQ,a,c1\nQ,a,c2"))
    assert len({row.id for row in rows}) == len(rows) == 5


def test_an_answer_is_a_reference_only_in_a_plain_list_of_questions(file):
    assert load_gold(file("question,answer\nQ,A\n"))[0].reference_answers == ("A",)
    assert load_gold(file("question,answer,contexts\nQ,A,C\n"))[0].reference_answers == ()


def test_text_that_only_looks_like_a_list_stays_whole(file):
    [row] = load_gold(file('query,reference,gold_facts\nQ,"[1, 2] | x",[1] says so\n'))
    assert (row.reference_answers, row.gold_facts) == (("[1, 2] | x",), ("[1] says so",))
    [row] = load_gold(file('{"query": "Q", "gold_facts": "a | b", "relevant_docs": ["Ur, IQ"]}'))
    assert (row.gold_facts, row.relevant_docs) == (("a | b",), {"Ur, IQ": 1})


def test_no_expected_tools_differs_from_none_expected(file):
    rows = load_gold(file("id,query,expected_tools\n1,Q,\n2,Q,[]\n3,Q,search|search\n"))
    assert [row.expected_tools for row in rows] == [None, (), (ExpectedTool("search"),) * 2]


@pytest.mark.parametrize(
    ("name", "kind", "size", "field", "start"),
    [
        ("azure/qa.jsonl", "gold", 20, "reference_answers", "Balance billing is"),
        ("deepeval/goldens.csv", "samples", 14, "gold_facts", "Geography"),
        ("deepeval/goldens.json", "samples", 14, "reference_answers", "Mount Everest"),
        ("promptfoo/tests.csv", "gold", 3, "tags", "ai"),
        ("ragas_example/hf_doc_qa_eval.csv", "gold", 66, "reference_answers", "x86_64"),
        ("ragas_user/testset.csv", "gold", 5, "gold_facts", 'title: "Part 1'),
        ("ragas_user/rag_eval_result_ft.csv", "scores", 3, "reference_answers", "Large Language"),
    ],
)
def test_other_tools_files(shared, name, kind, size, field, start):
    path = shared / "data/goldens" / name
    rows = load_gold(path)
    assert (file_kind(path), len(rows)) == (kind, size)
    assert getattr(rows[0], field)[0].startswith(start)


def test_no_trace_file_is_taken_for_a_table(shared):
    paths = [*shared.glob("data/traces/*/*"), *shared.glob("traces/otelgenai-openai-*/traces.*")]
    kinds = {file_kind(path) for path in paths if "eval" not in path.name}  # but ADK's eval sets
    assert kinds == {"traces"}


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (CSV, "gold"),
        ("id,query,answer,difficulty,contexts\nq1,Q,A,3,C\n", "samples"),
        ('{"id": "q1", "error": true}\n{"id": "q2", "answer": "A"}\n', "samples"),
        ('{"id": "q1", "query": "Q", "anwser": "A"}', "gold"),
        ('{"id": "q1", "query": "Q" "answer": "broken"}', "samples"),
        ('{"query": "Q", "answer": "A", "trace_id": "ab", "start_time": 1}', "samples"),
        ("id,mrr\nq1,1\n", "scores"),
        ("id,mrr,messages,observations\nq1,1,4,Slow\n", "scores"),
        ("id,query,answer,politeness\nq1,Q,A,0.5\n", "scores"),
        ("question,answer,contexts,faithfulness\nQ,A,C,0.5\n", "scores"),
        ("id,label\nq1,5\n", "scores"),
        ("id,label,labelled_by\nq1,5,me\n", "labels"),
        ('{"format": 1, "metrics": {}, "cases": [{"id": "q1", "scores": {}}]}', "results"),
        ('{"cases": [{"id": "q1", "scores": {}}], "format": 1, "metrics": {}}', "results"),
        ('[{"format": 1, "run": "v1", "metrics": {"mrr": {"mea', "results"),
        ('{"run": "v1", "id": "q1", "answer": "A"}', "samples"),
        ('{"cases": [{"id": "q1", "scores": {"m": 1}, "mrr": 1}]}', "scores"),
        ("id,query,answer,reference,top_score\nq1,Q,A,R,0.8\n", "samples"),
        ("id,query,answer,contexts,relevance,is_correct,cost\nq1,Q,A,C,0.8,yes,0.1\n", "samples"),
        ("id,query,answer,reference,Recall @ 3\nq1,Q,A,R,0.8\n", "scores"),
        ('{"resourceSpans": []}', "traces"),
    ],
)
def test_the_kind_of_a_table(file, content, kind):
    assert file_kind(file(content)) == kind


def test_a_sample_carries_what_a_trace_would(file):
    row = {
        "user_input": "Q",
        "response": "A",
        "retrieved_contexts": ["T", {"page_content": "U", "metadata": {"source": "u.md"}}],
        "tool_calls": [{"function": {"name": "find", "arguments": '{"k": 3}'}, "result": [1]}],
        "latency_ms": 1500,
        "usage": {"prompt_tokens": 10, "completion_tokens": 2},
        "model": "m",
        "error": "Traceback:\n  File x\nTimeoutError: slow",
    }
    [case] = load_samples(Dataset(file(json.dumps(row))), None).cases
    assert [(d.id, d.text) for d in case.documents] == [(None, "T"), ("u.md", "U")]
    assert case.tool_calls == (ToolCall("find", {"k": 3}, "[1]"),)
    assert (case.latency, case.usage) == (1.5, (Usage("m", 10, 2),))
    assert (case.error, case.error_message) == (True, "TimeoutError: slow")


def test_an_empty_cell_is_unknown_and_an_empty_list_is_empty(file):
    content = "id,query,answer,contexts,context_ids\n1,Q,,,\n2,Q,A,[],\n3,Q,A,T|U,7|8\n"
    cases = load_samples(Dataset(file(content)), None).cases
    assert [case.answer for case in cases] == [None, "A", "A"]
    assert [c.documents for c in cases] == [None, (), (Document("7", "T"), Document("8", "U"))]


def test_rows_with_one_id_are_trials(cli):
    rows = [sample("q1", "ab"), sample("q2", "a"), sample("q1", "ba")]
    assert {id: case["mrr"] for id, case in scores(cli, rows).items()} == {"q1": 0.75, "q2": 1}
    done = cli("score", write_rows("s.jsonl", [sample("q1"), sample("q1", query="Another?")]))
    assert done.code == 2 and "line 2: the id 'q1' is used on line 1" in done.text


def test_two_runs_in_one_file_are_not_taken_for_trials(file):
    with pytest.raises(InputError, match=r"line 3: .* Save each run"):
        load_samples(Dataset(file("id,query,answer,run\nq1,Q,A,old\nq1,Q,B,new\n")), None)


def test_samples_join_a_gold_set_by_id_or_question(file):
    gold = [*GOLD, GoldRow("q3", "Unasked?")]
    rows = [{"id": "q2", "answer": "B"}, {"id": 9, "query": "fare to ålnes?", "answer": "A"}]
    path = file("\n".join(map(json.dumps, [*rows, {"id": "stray", "answer": "C"}])))
    cases = load_samples(Dataset(path), gold).cases
    assert [(c.gold, c.answer, c.found) for c in cases] == [
        (gold[0], "A", True),
        (gold[1], "B", True),
        (gold[2], None, False),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "x", "answer": "A"}, r"no row matches the gold set. It has \['x'\]"),
        ({"id": "q2", "query": "Fare to Ålnes?", "answer": "A"}, "but the question of 'q1'"),
        ({"query": "Twin?", "answer": "A"}, "both 't1' and 't2'"),
    ],
)
def test_a_sample_is_never_joined_to_the_wrong_row(file, row, message):
    with pytest.raises(InputError, match=message):
        load_samples(
            Dataset(file(json.dumps(row))), [*GOLD, GoldRow("t1", "Twin?"), GoldRow("t2", "Twin?")]
        )


def test_whole_samples_stand_apart_from_an_unrelated_gold_set(file):
    [case] = load_samples(Dataset(file(json.dumps(sample("q1", relevant="z")))), GOLD).cases
    assert case.gold.relevant_docs == {"z": 1}


@pytest.mark.parametrize(
    ("written", "facts"), [("150 EUR|3 days", ("150 EUR", "3 days")), ("Fee | 5", ("Fee | 5",))]
)
def test_facts_may_be_joined_in_json_too(tmp_path, written, facts):
    (tmp_path / "g.jsonl").write_text(json.dumps({"query": "Q?", "gold_facts": written}))
    assert load_gold(tmp_path / "g.jsonl")[0].gold_facts == facts


def test_a_list_in_a_cell_may_hold_a_line_break(tmp_path):
    (tmp_path / "g.csv").write_text('query,gold_facts\nQ?,"[""one\ntwo"", ""three""]"\n')
    assert load_gold(tmp_path / "g.csv")[0].gold_facts == ("one\ntwo", "three")


def test_a_passage_needs_an_id_or_a_text(file):
    with pytest.raises(InputError, match="'contexts' holds"):
        load_samples(Dataset(file(json.dumps({"query": "Q?", "contexts": [{"score": 1}]}))), None)


def test_a_bad_forbidden_tool_names_its_own_column(file):
    with pytest.raises(InputError, match="'forbidden_tools' holds"):
        load_gold(file(json.dumps({"query": "Q?", "forbidden_tools": [{"x": 1}]})))


def test_it_is_said_that_a_forbidden_tools_arguments_are_not_read(file, caplog):
    caplog.set_level("INFO", "spanscore")
    refund = {"name": "refund", "arguments": {"amount": 500}}
    [row] = load_gold(file(json.dumps({"query": "Q?", "forbidden_tools": [refund]})))
    assert row.forbidden_tools == ("refund",)
    assert "by name alone" in caplog.text
