"""[columns], the mapping that an error proposes, and what must never be read without a word."""

import json
from pathlib import Path

import openpyxl
import pandas
import pytest
from helpers import sample, write_rows
from hypothesis import given, settings
from hypothesis import strategies as st

import spanscore
from spanscore.tables.mapping import ABSENT, value_at

NESTED = {
    "vars": {"question": "When is high tide?"},
    "response": {"output": "At noon.", "hits": [{"ref": "a", "body": "Tide: noon."}]},
    "checks.tone": 0.5,
}
ASKED = {"role": "user", "content": "When is high tide?"}
ANSWERED = {"role": "assistant", "content": "At noon."}
TEXT = {"type": "text", "text": "When is high tide?"}
BEDROCK = {
    "prompt": "When is high tide?",
    "referenceResponse": "Twelve.",
    "modelResponses": [{"response": "At noon.", "modelIdentifier": "m"}],
}


def read(content, name="run.csv", **flags):
    """The first case of a run with this content."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return spanscore.score(name, **flags).cases[0].evidence


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("vars.question", "When is high tide?"),
        ("Vars.Question", "When is high tide?"),
        ("checks.tone", 0.5),
        ("response.hits.ref", ["a"]),
        ("response.hits[*].ref", ["a"]),
        ("response.hits[0].ref", "a"),
        ("response.hits.-1.body", "Tide: noon."),
        ("response.hits.1", ABSENT),
        ("response.output.text", ABSENT),
    ],
)
def test_where_a_path_leads(path, value):
    as_csv = {name: json.dumps(v) if isinstance(v, dict) else v for name, v in NESTED.items()}
    assert value_at(NESTED, path) == value_at(as_csv, path) == value


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab_ .", min_size=1, max_size=3), min_size=1, max_size=4))
def test_any_keys_are_reached_by_joining_them(keys):
    row = "found"
    for key in reversed(keys):
        row = {key: row}
    assert value_at(row, ".".join(keys)) == "found"


def test_one_table_maps_the_gold_set_and_the_run(cli):
    Path("gate.toml").write_text("""gold = "g.json"
        [columns]
        rows = "set.qa"
        query = ["frage", "vars.question"]
        reference_answer = "response"
        relevant_docs = "sources.file"
        answer = "response.output"
        contexts = "response.hits.body"
        context_ids = "response.hits.ref"
        scores.tone = "checks.tone"
    """)
    gold = {"frage": "When is high tide?", "response": "Noon", "sources": [{"file": "a"}]}
    Path("g.json").write_text(json.dumps({"id": "v2", "set": {"qa": [gold]}}))
    scores = cli("score", write_rows("run.jsonl", [NESTED]), "--json").json["cases"][0]["scores"]
    assert (scores["mrr"], scores["answer_match"], scores["tone"]) == (1, 1, 0.5)


def test_a_row_without_the_path_is_unknown_and_takes_no_other_column():
    rows = [NESTED, {"vars": {"question": "And low tide?"}, "response": {"error": "timeout"}}]
    results = spanscore.score(rows, columns={"query": "vars.question", "answer": "response.output"})
    assert [row["answer"] for row in results.rows(text=True)] == ["At noon.", None]


def test_false_keeps_a_column_from_being_read():
    results = spanscore.score([sample("q", error="7 typos")], columns={"error": False})
    assert results.metrics["error_rate"].mean == 0


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"contexts": "hitz"}, "has no 'hitz', which .columns. names as contexts.*'hits'"),
        ({"anwser": "x"}, "unknown key 'anwser'.* Did you mean 'answer'"),
        ({"answer": True}, "true names no column"),
    ],
)
def test_a_faulty_mapping_is_refused(columns, message):
    with pytest.raises(spanscore.InputError, match=message):
        spanscore.score([{"query": "Q?", "answer": "A", "hits": ["T"]}], columns=columns)


@pytest.mark.parametrize("settings_so_far", ["", '[columns]\nquery = "frage"\n'])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(NESTED),
        json.dumps({"chat": [ASKED, ANSWERED]}),
        json.dumps(
            {"request": {"messages": [ASKED]}, "reply": {"choices": [{"message": ANSWERED}]}}
        ),
        '{"query": "When is high tide?", "anwser": "At noon."}',
        json.dumps({"results": {"results": [{"id": 1, "prompt": {"raw": "P"}} | NESTED]}}),
        json.dumps({"made": "today", "log": [NESTED, NESTED]}, indent=1),
        '{"rows": [{"inputs.query": "When is high tide?", "inputs.response": "At noon."}]}',
        '{"question": "When is high tide?", "model_name": "m 1", "model_answer": "At noon."}',
        'Nr;LLM reply;"Demande ""x"""\n1;At noon.;When is high tide?\n',
        json.dumps(BEDROCK),
        json.dumps({"query": [ASKED | {"content": [TEXT]}], "response": [ANSWERED], "why": "A b"}),
    ],
)
def test_the_proposed_mapping_works_when_pasted(cli, content, settings_so_far):
    name = "run.json" if content.startswith("{") else "run.csv"
    Path(name).write_text(content, encoding="utf-8")
    Path("gate.toml").write_text(settings_so_far)
    refused = cli("score", name)
    assert refused.code == 2 and "Its columns are" in refused.text
    Path("gate.toml").write_text(refused.err[refused.err.index("\n[columns]") :], encoding="utf-8")
    case = spanscore.score(name).cases[0].evidence
    assert (case.gold.query, case.answer) == ("When is high tide?", "At noon.")


def paste(cli, *command):
    """Runs a command that is refused, and saves the mapping that it proposes."""
    refused = cli(*command).err
    Path("gate.toml").write_text(refused[refused.index("\n[columns]") :], encoding="utf-8")


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Q?", "human_answer": "Noon", "said": "Six"},
        {"question": "Q?", "notes": "At noon"},
        {"vars": {"question": "Q?", "answer": "Noon"}, "res": "Six"},
        {"question": "Q?", "expected": {"output": "Noon"}, "res": "Six"},
        {"question": "Q?", "a": {"response": "Noon"}, "b": {"response": "Six"}},
        {"frage": "Q?", "answer": "Noon", "model_answer": "Six"},
        {"frage": "Q?", "response": {"text": "Noon"}, "output": "Six"},
        {"frage": "Q?", "contexts": ["Noon"], "antwort": "Six"},
    ],
)
def test_an_answer_that_is_in_doubt_is_left_to_fill_in(cli, row):
    paste(cli, "score", write_rows("run.jsonl", [row, row]))
    assert '# answer = ""' in Path("gate.toml").read_text()
    assert cli("score", "run.jsonl").code == 2


def test_a_pasted_mapping_brings_the_reference_and_blocks(cli):
    for name, answer in (("old.jsonl", "Twelve."), ("new.jsonl", "Six.")):
        given = {"modelResponses": [{"response": answer}]}
        write_rows(name, [BEDROCK | given | {"prompt": f"Tide {n}?"} for n in range(20)])
    paste(cli, "gate", "new.jsonl", "--baseline", "old.jsonl")
    assert cli("gate", "new.jsonl", "--baseline", "old.jsonl").code == 1


def test_promptfoos_failed_assertions_block_and_are_no_crashes(cli):
    for name, passed in (("old.json", True), ("new.json", False)):
        outcome = {"success": passed, "failureReason": int(not passed), "error": not passed or None}
        outcome |= {"prompt": {"raw": "P"}, "response": {"output": "A"}}
        rows = [outcome | {"id": f"{name}{n}", "vars": {"question": f"Q{n}?"}} for n in range(20)]
        Path(name).write_text(json.dumps({"results": {"results": rows}}))
    paste(cli, "score", "new.json")
    decision = spanscore.gate("new.json", "old.json")
    assert [(row["metric"], row["verdict"]) for row in decision.rows()] == [("success", "block")]


@pytest.mark.parametrize("content", ["1\td1\t1\n1\td2\t2\n", "Why?\tSo.\nHow?\tThus.\n"])
def test_a_file_without_a_header_gets_no_mapping(content):
    with pytest.raises(spanscore.InputError, match=r"Add a header[^\[]*$"):
        read(content, "run.tsv")


def test_a_proposal_quotes_nothing_under_no_text(cli):
    Path("run.csv").write_text("Is my name secret?,Yes it is\nAnd mine?,No\n")
    done = cli("score", "run.csv", "--no-text")
    assert done.code == 2 and "secret" not in done.text


def test_a_fault_is_named_by_the_files_own_column():
    gold = [{"question": "Q?", "answer": [["May 1950", "1950-05"]]}]
    with pytest.raises(spanscore.InputError, match="'answer' must be one text"):
        spanscore.score([sample("q")], gold=gold)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tool_calls": [{"name": "tide", "payload": {"port": "Oban"}}]}, "the key 'payload'"),
        ({"expected_tools": [{"name": "tide", "optional": True}]}, "the key 'optional'"),
        ({"tool_calls": [{"name": "tide", "status": "denied"}]}, "the status 'denied'"),
        ({"relevant_docs": [{"id": "a", "usefulness": 0}]}, "the key 'usefulness'"),
        ({"contexts": [{"id": "a", "words": "Tide: noon."}]}, "the key 'words'"),
        ({"usage": {"in": 5, "out": 2}}, "'usage' holds"),
    ],
)
def test_a_part_that_is_not_understood_is_never_dropped(fields, message):
    with pytest.raises(spanscore.InputError, match=f"line 1: .*{message}"):
        spanscore.score([sample("q", **fields)])


def test_a_call_in_other_words_keeps_its_arguments_and_its_outcome():
    calls = [
        {"tool_name": "tide", "tool_input": {"port": "Oban"}, "observation": "12:04", "id": "c"},
        {"name": "tide", "failed": "false"},
        {"name": "tide", "status": "FAILED"},
        {"name": "tide", "success": False},
    ]
    found = read(json.dumps(sample("q", tool_calls=calls)), "run.jsonl").tool_calls
    assert (found[0].arguments, found[0].result) == ({"port": "Oban"}, "12:04")
    assert [call.failed for call in found] == [False, False, True, True]


def test_a_point_beside_decimal_commas_separates_thousands():
    assert read("query;answer;latency_ms\nA?;x;1.250\nB?;y;850,5\n").latency == 1.25
    assert read("query;answer;latency_ms\nA?;x;1.250\nB?;y;850.5\n").latency == 0.00125
    with pytest.raises(spanscore.InputError, match=r"line 2: 'tokens' holds '1\.200'"):
        read("id;mrr;tokens\nq0;1;1.200\nq1;0;2.300\n")
    with pytest.raises(spanscore.InputError, match="decimals or thousands"):
        read("id\ttokens\nq0\t1.250\nq1\t850\n")


def test_a_passage_is_not_split_at_bars_of_its_own():
    head = "query,answer,contexts,context_ids\nQ?,A,"
    assert read(head + "Home | Fee|Dogs,\n").passages == ["Home | Fee", "Dogs"]
    assert read(head + "Home | Fee,a\n").passages == ["Home | Fee"]
    assert read(head + "Home | Fee,a|b\n").passages == ["Home", "Fee"]
    with pytest.raises(spanscore.InputError, match="one passage or several"):
        read(head + "Home | Fee,\n")


@pytest.mark.parametrize("counter", ["query_run", "Trial No", "durchgang"])
def test_a_counter_is_no_metric(counter):
    Path("t.csv").write_text(f"id,{counter},tone\na,1,1\na,2,0\nb,1,1\nb,2,1\n")
    assert list(spanscore.score("t.csv").metrics) == ["tone"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("query,passage,answer\nQ?,One.,A\nQ?,Two.,\n", "a row for each passage"),
        ("id,parent_id,start_time,tokens\n1,,12,51\n", "not a trace file"),
    ],
)
def test_rows_that_are_no_cases_are_refused(content, message):
    with pytest.raises(spanscore.InputError, match=message):
        read(content)


def test_json_lines_are_never_taken_for_one_wrapper():
    rows = [{"frage": f"Q{n}?", "answer": "A", "results": [{"id": "x"}]} for n in range(3)]
    assert len(spanscore.score(write_rows("r.jsonl", rows), columns={"query": "frage"}).cases) == 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_excels_encodings_are_read_and_written_back(cli, encoding):
    gold = "id,query,relevant_docs\r\nq,What’s the fare to Ålnes in €?,a\r\n"
    Path("g.csv").write_bytes(gold.encode(encoding))
    assert read("id,answer\nq,A\n", gold="g.csv").gold.query == "What’s the fare to Ålnes in €?"
    Path("sheet.csv").write_bytes("id,document,grade\nq,é,1\n".encode(encoding))
    assert cli("gold", "add", "sheet.csv", "--gold", "g.csv").code == 0
    assert Path("g.csv").read_bytes() == gold.replace(",a", ",a|é").encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Где столица?"),
        ("cp1253", "Πού είναι η πρωτεύουσα;"),
        ("cp1250", "Jaka jest opłata za późny zwrot?"),
        ("cp1250", "Kdy přijede příští vlak?"),
        ("cp1254", "Çalışma saatleri nedir?"),
        ("cp932", "首都はどこですか"),
        ("gbk", "首都在哪里"),
        ("mac_roman", "Où est le café?"),
    ],
)
def test_another_code_page_is_never_scored_quietly(cli, encoding, text):
    Path("s.csv").write_bytes(f"query,answer\n{text},A\n".encode(encoding))
    done = cli("score", "s.csv")
    is_latin = encoding in ("cp1250", "cp1254", "mac_roman")  # Only a few letters come out wrong.
    assert "CSV UTF-8" in done.text and (done.code == 2 or (is_latin and "is garbled" in done.text))


@pytest.mark.parametrize(
    "text",
    [
        "¿Cuál es la 1ª opción del año?",
        "« Où a été créée l’œuvre ? »",
        "Größe in m²: ½ × 3 µm für £5 bei 20 °C?",
        "Hvað þýðir þetta?",
        "São informações à mão?",
        "Mikä on hääyön hinta?",
    ],
)
def test_western_text_is_read(text):
    assert read(f"query,answer\n{text},A\n".encode("cp1252")).gold.query == text


def test_results_that_powershell_saved_open(cli):
    printed = cli("score", write_rows("s.jsonl", [sample("é")]), "--json").out
    assert read(printed.encode("utf-16"), "stored.json").gold.id == "é"


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


def test_a_workbook_is_read_as_its_csv_would_be(cli):
    header = [None, "ID", "Question", "Answer", "Reference", "Answerable", "Latency"]
    rows = [["Spring set"], [], header, [None, 7, "Year?", 1950, 1950, True, 1.25], []]
    [case] = spanscore.score(workbook(Notes=[["Ask Al"]], Run=rows)).cases
    assert (case.id, case.evidence.answer, case.evidence.latency) == ("7", "1950", 1.25)
    assert case.scores["answer_match"] == 1
    faulty = workbook(Run=[*rows, [None, 8, "Q?", "A", "A", "maybe"]])
    assert "line 6: 'Answerable' must be true or false" in cli("score", faulty).text
    formula = workbook(Run=[*rows, [None, 8, "Q?", "A", '="a"&"b"']])
    assert "never calculated, in cell E6" in cli("score", formula).text
    assert "several sheets (Old, New)" in cli("score", workbook(Old=rows, New=rows)).text


def saved(form, name, rows):
    """The rows as a run in one of the forms that a table may have."""
    frame = pandas.DataFrame(rows)
    if form == "csv":
        frame.to_csv(f"{name}.csv", index=False)
    elif form == "xlsx":
        frame.to_excel(f"{name}.xlsx", index=False)
    elif form == "jsonl":
        write_rows(f"{name}.jsonl", rows)
    return frame if form == "frame" else f"{name}.{form}"


@pytest.mark.parametrize("form", ["csv", "xlsx", "jsonl", "frame"])
def test_the_same_rows_give_the_same_results_in_any_form(form, caplog):
    def run(name, **scores):
        rows = [{"query": f"Q{n}?", "answer": "A", "reference": "A"} | scores for n in range(20)]
        return saved(form, name, rows)

    assert spanscore.gate(run("a", faithfulness=0.2), run("b", faithfulness=0.9)).verdict == "block"
    nested = spanscore.score(run("c", scores={"faithfulness": 0.2}))
    assert list(nested.metrics) == ["faithfulness"]
    metrics = spanscore.score(run("d", bleu=0.25, scores={"context": 0.5})).metrics
    assert [metrics[name].mean for name in ("answer_match", "bleu", "scores.context")] == [
        1,
        0.25,
        0.5,
    ]
    log = saved(form, "e", [{"query": "Q?", "answer": "A", "sent": 1700000000}])
    assert "broken_answer" in spanscore.score(log).metrics
    assert all(record.name.startswith("spanscore") for record in caplog.records)


def test_a_table_without_answers_has_no_metrics_of_answers(cli):
    rows = [
        {"id": n, "query": f"Q{n}?", "relevant_docs": ["a"], "context_ids": ["a"]}
        for n in range(20)
    ]
    write_rows("ids.jsonl", rows), write_rows("same.jsonl", rows)
    write_rows("answers.jsonl", [row | {"answer": f"It is {row['id']}."} for row in rows])
    Path("stored.json").write_text(cli("score", "ids.jsonl", "--json").out)
    for run in ("ids.jsonl", "stored.json"):
        assert not any(metric.failed for metric in spanscore.score(run).metrics.values())
        assert spanscore.gate(run, "same.jsonl").verdict == "pass"
        assert spanscore.gate(run, "answers.jsonl").verdict == "inconclusive"
    assert spanscore.score([rows[0] | {"reference": "A"}]).metrics["answer_match"].failed
    assert spanscore.score([{"messages": [ASKED]}]).metrics["broken_answer"].failed


@pytest.mark.parametrize("word", ["Mittelwert", "Moyenne :", "Gesamtergebnis", "Итого"])
def test_a_row_of_totals_in_another_language_is_no_case(word):
    Path("t.csv").write_text(f"id;mrr\na;0,5\nb;1\n{word};0,75\n", encoding="utf-8")
    assert len(spanscore.score("t.csv").cases) == 2


def test_gold_add_leaves_alone_what_it_cannot_write(cli):
    Path("sheet.csv").write_text("id,document,grade\nq,b,1\n")
    Path("qrels.txt").write_text("q 0 a 1\n")
    write_rows("mapped.jsonl", [{"id": "q", "frage": "Q?"}])
    Path("gate.toml").write_text('[columns]\nquery = "frage"')
    for gold in ("qrels.txt", "mapped.jsonl", workbook(Gold=[["id", "query"], ["q", "Q?"]])):
        before = Path(gold).read_bytes()
        done = cli("gold", "add", "sheet.csv", "--gold", gold)
        assert done.code == 2 and "reads but cannot write" in done.text
        assert Path(gold).read_bytes() == before


def test_an_answer_beside_the_models_answer_is_not_taken_for_the_pipelines(cli):
    rows = [{"question": "When is high tide?", "answer": "At noon.", "Model Answer": "Bananas."}]
    refused = cli("score", write_rows("run.jsonl", rows))
    assert refused.code == 2
    Path("gate.toml").write_text(refused.err[refused.err.index("[columns]") :], encoding="utf-8")
    assert cli("score", "run.jsonl", "--json").json["metrics"]["answer_match"]["mean"] == 0
