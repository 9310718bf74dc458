"""The standard formats of the field, read as they are."""

import gzip
import json
from pathlib import Path

import join_spans as spans
import pytest
from conftest import ROOT
from helpers import write_rows

import spanscore
from spanscore.model.case import ExpectedTool, GoldRow
from spanscore.tables.gold import load_gold

QRELS = "t1 0 a 2\nt1 0 b 0\n\nt2\t0\tc#1\t1\n"
JUDGED = [GoldRow("t1", "Why?", {"a": 2, "b": 0}), GoldRow("t2", "How, then?", {"c#1": 1})]
TOPICS = "t1\tWhy?\nt2\tHow, then?\nt3\tUnjudged?\n"


def write(**files):
    """Writes files, whose names have _ for a dot, and returns the first one's path."""
    paths = [Path(name.replace("_", ".")) for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return paths[0]


@pytest.mark.parametrize(
    "files",
    [
        {"judged": QRELS, "queries_tsv": TOPICS, "train-queries_tsv": "t9\tOther?\n"},
        {"judged": QRELS, "topics_csv": 'qid,text\nt1,Why?\nt2,"How, then?"\n'},
        {
            "judged": QRELS,
            "topics_txt": "<top>\n<num> Number: t1\n<title> Why?\n<desc> More\n</top>\n"
            "<top><num>t2</num><title>How,\nthen?</title></top>",
        },
        {
            "qrels/test_tsv": "query-id\tcorpus-id\tscore\nt1\ta\t2\nt2\tc#1\t1\nt1\tb\t0\n",
            "queries_jsonl": '{"_id": "t1", "text": "Why?"}\n{"_id": "t2", "text": "How, then?"}',
        },
        {"g_csv": 'qid,query,docno,rel,Note\nt1,Why?,a,2,x\nt1,Why?,b,0\nt2,"How, then?",c#1,1\n'},
    ],
)
def test_qrels_find_their_questions(files):
    assert load_gold(write(**files)) == JUDGED


def test_qrels_without_questions_serve_a_run_that_has_ids(cli):
    write(judged=QRELS, asked=TOPICS)
    run = [{"id": "t1", "query": "Own?", "context_ids": ["b", "a"]}]
    case = spanscore.score(run, gold="judged").cases[0]
    assert (case.scores["mrr"], case.evidence.gold.query) == (0.5, "Own?")
    with pytest.raises(spanscore.InputError, match=r"holds no questions.* queries ="):
        load_gold(Path("judged"))
    write(gate_toml='gold = "judged"\nqueries = "asked"')
    assert spanscore.score(run).cases[0].evidence.gold.query == "Why?"


@pytest.mark.parametrize(
    ("run", "fault"), [("", "is empty"), ("t1 a 1 0.5\nt1 b 2 0.25\n", "is not a trace file")]
)
def test_an_unreadable_run_is_blamed_and_not_the_qrels_beside_it(cli, run, fault):
    write(judged=QRELS, ranked=run)
    with pytest.raises(spanscore.InputError, match=f"ranked: {fault}"):
        spanscore.score("ranked", gold="judged")


@pytest.mark.parametrize("flags", [(), ("--sample", "5")])
def test_traces_need_the_questions_of_qrels(cli, flags):
    write(judged=QRELS)
    ran = cli("score", ROOT / "traces/v1", "--gold", "judged", *flags)
    assert ran.code == 2
    assert "judged: holds no questions" in ran.err


def test_a_trec_run_is_ordered_as_trec_eval_orders_it():
    lines = ["a 1 2.5", "b 2 2.5", "z 3 -1e-3", "c 4 10", "d 5 2.4999999999"]
    write(judged=QRELS, **{"runs/bm25": "".join(f"t1 Q0 {line} tag\n" for line in lines)})
    [results] = spanscore.score_all("runs", gold="judged")
    ranked = [[each.id for each in case.evidence.documents] for case in results.cases]
    assert (results.run, ranked) == ("bm25", [list("cdbaz"), []])
    assert results.metrics["mrr"].mean == (1 / 4 + 0) / 2


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ("t1 Q0 a 1 2 x\nt1 Q0 a 2 1 x\n", "line 2: lists 'a' for the topic 't1' a second time"),
        ("t1 Q0 a 1 2 x\nt1 Q0 b 2 1 x\nt1 Q0 c\n", "line 3: is not like the lines above"),
        (QRELS, "is a file of qrels, not a run"),
    ],
)
def test_a_faulty_trec_run_is_refused(run, message):
    with pytest.raises(spanscore.InputError, match=message):
        spanscore.score(write(run=run, judged=QRELS), gold="judged")


@pytest.mark.parametrize(
    ("qrels", "run", "output"),
    [
        ("qrels.test", "results.test", "out.test.aq"),
        ("qrels.test", "results.trunc", "out.test.aqc"),
        ("qrels.comment.test", "results.comment.test", "out.comment.test"),
    ],
)
def test_trec_files_give_trec_evals_figures(shared, qrels, run, output):
    folder = shared / "data/trec_eval"
    names = {"recip_rank": "mrr", "P_10": "precision@10", "P_100": "precision@100"}
    results = spanscore.score(folder / run, gold=folder / qrels, metrics=list(names.values()))
    lines = map(str.split, (folder / output).read_text().splitlines())
    published = {name: value for name, topic, value in lines if topic == "all"}
    for theirs, ours in names.items():
        scores = [case.scores[ours] or 0 for case in results.cases]
        assert sum(scores) / len(scores) == pytest.approx(float(published[theirs]), abs=6e-5)


def said(text):
    return {"parts": [{"text": "Hmm.", "thought": True}, {"text": text, "function_call": None}]}


CALL = {"id": "c1", "name": "tide", "args": {"port": "Oban"}}
EVENTS = {"invocation_events": [{"content": {"parts": [{"functionCall": CALL}]}}]}
OLDER_CALL = {"tool_name": "tide", "tool_input": {"port": "Oban"}}
ADK = {
    "eval_set_id": "s",
    "eval_cases": [
        {
            "eval_id": "trip",
            "conversation": [
                {
                    "user_content": said("Tide?"),
                    "final_response": said("Noon"),
                    "intermediate_data": {"tool_uses": [CALL], "data": [{"x": 1}]},
                },
                {"userContent": said("Thanks"), "intermediateData": {"invocationEvents": []}},
            ],
        }
    ],
}


@pytest.mark.parametrize(
    "content",
    [
        ADK,
        json.dumps(ADK).replace(json.dumps({"tool_uses": [CALL]})[1:-1], json.dumps(EVENTS)[1:-1]),
        [
            {
                "name": "trip",
                "data": [
                    {"query": "Tide?", "reference": "Noon", "expected_tool_use": [OLDER_CALL]},
                    {"query": "Thanks", "expected_tool_use": []},
                ],
            }
        ],
    ],
)
def test_an_adk_eval_set_has_a_row_for_each_turn(content):
    tide = (ExpectedTool("tide", {"port": "Oban"}),)
    assert load_gold(write(set_json=content)) == [
        GoldRow("trip/1", "Tide?", {}, (), ("Noon",), expected_tools=tide, conversation="trip"),
        GoldRow("trip/2", "Thanks", expected_tools=(), conversation="trip"),
    ]


def test_an_adk_eval_set_scores_its_own_trace(shared):
    folder = shared / "data/traces/agentevals"
    results = spanscore.score(folder / "helm.json", gold=folder / "eval_set_helm.json")
    assert results.metrics["tool_selection"].mean == 1


def test_a_llamaindex_retrieval_set():
    content = {"queries": {"q": "Why?"}, "corpus": {"n": "So."}, "relevant_docs": {"q": ["n"]}}
    assert load_gold(write(set_json=content)) == [GoldRow("q", "Why?", {"n": 1})]
    run = [{"id": "q", "contexts": [{"id": "n", "text": "Other."}]}]
    results = spanscore.score(run, gold="set.json", columns={"gold_facts": "corpus"})
    assert results.cases[0].evidence.gold.gold_facts == ("So.",)


def test_squad_by_article_and_by_row():
    context = "It opened in 1950 B.C. or so. It closed in 1950. Nobody came."
    spot = {"text": "1950", "answer_start": context.rindex("1950")}
    asked = [
        {"id": "a", "question": "Closed?", "answers": [spot, spot]},
        {"id": "b", "question": "Why?", "answers": [], "plausible_answers": [spot]},
    ]
    article = {"title": "Mill", "paragraphs": [{"context": context, "qas": asked}]}
    in_columns = [{key: [each[key] for each in row["answers"]] for key in spot} for row in asked]
    rows = [row | {"context": context, "answers": in_columns.pop(0)} for row in asked]
    expected = [
        GoldRow("a", "Closed?", {}, ("It closed in 1950.",), ("1950",)),
        GoldRow("b", "Why?", answerable=False),
    ]
    assert load_gold(write(dev_json={"version": "v2.0", "data": [article]})) == expected
    assert load_gold(write_rows("dev.jsonl", rows)) == expected


def test_hotpotqa_in_pairs_and_in_columns():
    row = {"_id": "h", "question": "When?", "answer": "1950"}
    pairs = {"supporting_facts": [["Mill", 1]], "context": [["Mill", ["Old.", " Shut in 1950."]]]}
    columns = {
        "supporting_facts": {"title": ["Mill"], "sent_id": [1]},
        "context": {"title": ["Mill"], "sentences": [["Old.", " Shut in 1950."]]},
    }
    expected = [GoldRow("h", "When?", {}, ("Shut in 1950.",), ("1950",))]
    assert load_gold(write(dev_json=[row | pairs])) == expected
    assert load_gold(write(dev_json=[row | columns])) == expected
    lacking = pairs | {"supporting_facts": [["Mill", 1], ["Loch", 0]]}
    assert load_gold(write(dev_json=[row | lacking]))[0].gold_facts == ()
    with pytest.raises(spanscore.InputError, match="is HotpotQA, but"):
        load_gold(write(dev_json=[row | pairs | {"context": "Old."}]))


ASK, ANSWER = "When is high tide in Oban?", "At noon."
ARGUMENTS = {"port": "Oban"}
FUNCTION = {"name": "tide", "arguments": json.dumps(ARGUMENTS)}
USER, REPLY = {"role": "user", "content": ASK}, {"role": "assistant", "content": ANSWER}
USE = {"type": "tool_use", "id": "c1", "name": "tide", "input": ARGUMENTS}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "12:04"}
MIDDLES = {
    "openai": [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "c1", "content": "12:04"},
    ],
    "older openai": [
        {"role": "assistant", "content": None, "function_call": FUNCTION},
        {"role": "function", "name": "tide", "content": "12:04"},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c1"} | FUNCTION,
        {"type": "function_call_output", "call_id": "c1", "output": "12:04"},
    ],
    "anthropic": [{"role": "assistant", "content": [USE]}, {"role": "user", "content": [RESULT]}],
    "responses, run by the provider": [
        {"type": "mcp_list_tools", "server_label": "s", "tools": [{"name": "tide"}]},
        {"type": "mcp_call", "id": "c1", "output": "12:04", "error": None} | FUNCTION,
    ],
    "anthropic, run by the provider": [
        {
            "role": "assistant",
            "content": [USE | {"type": "mcp_tool_use"}, RESULT | {"type": "mcp_tool_result"}],
        }
    ],
    "azure": [
        {
            "role": "assistant",
            "content": [{"type": "tool_call", "tool_call": {"function": FUNCTION}}],
        },
        {"role": "tool", "content": [{"type": "tool_result", "tool_result": "12:04"}]},
    ],
    "other words": [
        {"role": "assistant", "tool_calls": [{"tool_name": "tide", "tool_input": ARGUMENTS}]},
        {"role": "user", "content": [RESULT, {"type": "text", "text": "Be brief."}]},
    ],
    "langchain": [
        {"type": "ai", "content": "", "tool_calls": [{"name": "tide", "args": ARGUMENTS}]},
        {"type": "tool", "content": "12:04"},
    ],
}


def logged(*rows, **flags):
    return [case.evidence for case in spanscore.score(list(rows), **flags).cases]


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_a_chat_log_gives_the_case_that_a_trace_does(tmp_path, middle):
    call = ("tide", ARGUMENTS, "c1")
    steps = [
        spans.chat(ASK, None, calls=[call]),
        spans.tool("tide", ARGUMENTS, "12:04", id="c1"),
        spans.chat([spans.user(ASK), spans.assistant(None, call), MIDDLES["openai"][1]], ANSWER),
    ]
    [traced] = spans.read(tmp_path, spans.gold(ASK), spans.chain("agent", ASK, ANSWER, *steps))
    [case] = logged({"messages": [USER, *middle, REPLY]})
    for field in ("answer", "tool_calls", "documents", "context", "model_calls", "error"):
        assert getattr(case, field) == getattr(traced, field), field
    assert (case.gold.query, case.tool_calls[0].result) == (ASK, "12:04")
    assert (case.latency, case.usage, case.trace_id) == (None, None, None)


@pytest.mark.parametrize(
    "failure",
    [
        {"role": "user", "content": [RESULT | {"is_error": True}]},
        {"role": "user", "content": [{"toolResult": {"content": "No.", "status": "error"}}]},
        {"role": "user", "parts": [{"functionResponse": {"response": {"error": "No."}}}]},
        {"type": "tool", "data": {"content": "No.", "status": "error"}},
    ],
)
def test_a_result_that_is_marked_as_an_error_is_a_failed_call(failure):
    [case] = logged({"messages": [USER, MIDDLES["anthropic"][0], failure], "latency": 2})
    assert ([call.failed for call in case.tool_calls], case.answer) == ([True], None)
    assert case.latency == 2


def test_a_conversation_is_a_case_for_each_turn_unless_its_row_says_what_it_asks():
    more = [{"role": "user", "content": "And low tide?"}, {"role": "assistant", "content": "Six."}]
    row = {"id": "trip", "messages": [USER, *MIDDLES["openai"], REPLY, *more]}

    def outline(cases):
        return [(case.gold.id, case.answer, len(case.tool_calls)) for case in cases]

    assert outline(logged(row)) == [("trip/1", ANSWER, 1), ("trip/2", "Six.", 0)]
    assert logged(row)[1].history[0].answer == ANSWER
    assert outline(logged(row | {"instruction": "Learn the tides."})) == [("trip", "Six.", 1)]
    assert outline(logged(row, gold=[{"id": "x", "query": "And low tide?"}])) == [("x", "Six.", 0)]
    follow_up = [{"id": "trip", "query": "And low tide?"}]
    assert outline(logged(row, gold=follow_up)) == [("trip", "Six.", 0)]


def test_each_turn_keeps_the_passages_and_calls_that_its_message_lists():
    first = REPLY | {"retrieval_context": ["Noon."], "tools_called": [{"name": "tide"}]}
    more = [{"role": "user", "content": "And low tide?"}, REPLY | {"context": "Six."}]
    cases = logged({"messages": [USER, first, *more]})
    assert [(c.passages, len(c.tool_calls)) for c in cases] == [(["Noon."], 1), (["Six."], 0)]


def test_a_log_that_breaks_off_is_still_a_case():
    crashed = {"messages": [{"role": "user", "content": "And low tide?"}], "error": "timeout"}
    cut, unanswered = logged({"messages": [USER, MIDDLES["openai"][0]]}, crashed)
    assert [(call.name, call.result) for call in cut.tool_calls] == [("tide", None)]
    assert (cut.answer, unanswered.answer, unanswered.error) == (None, None, True)


@pytest.mark.parametrize(
    "odd",
    [
        {"from": "gpt", "value": "Hi"},
        {"role": "assistant", "utterance": "Hi"},
        {"role": "assistant", "content": "", "tool_calls": [{"tool": "tide"}]},
        {"role": "assistant", "content": "Hi", "sources": ["Noon."]},
        {"role": "assistant", "tool_calls": [{"name": "tide", "payload": ARGUMENTS}]},
        {"role": "assistant", "content": [{"type": "browse", "url": "tides"}]},
        {"role": "user", "content": [{"type": "tool_result", "data": "12:04"}]},
        "Hi",
    ],
)
def test_a_message_that_is_not_understood_is_refused(odd):
    with pytest.raises(spanscore.InputError, match="line 1: 'messages' holds"):
        logged({"messages": [USER, odd, REPLY]})


def test_tau_bench_gives_its_published_pass_rates(shared):
    columns = {"id": "task_id", "scores": {"reward": "reward"}}
    path = shared / "data/tau_airline/trajectories.jsonl"
    results = spanscore.score(path, columns=columns, metrics=["reward", "tool_errors"])
    rates = [round(rate.mean, 3) for rate in results.metrics["reward"].pass_k]
    assert rates == [0.420, 0.273, 0.220, 0.200]


def test_a_long_chat_log_keeps_every_turn_and_every_call():
    def lookup(n):
        call = {"id": f"c{n}", "function": {"name": "look", "arguments": {"page": n}}}
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": f"Page {n} is blank."},
        ]

    messages = [{"role": "system", "content": "Look it up."}]
    for turn in range(150):
        messages.append({"role": "user", "content": f"What is in book {turn}?"})
        messages += [m for n in range(300 if turn == 120 else 1) for m in lookup(1000 * turn + n)]
        messages.append({"role": "assistant", "content": f"Book {turn} has blank pages."})
    cases = [case.evidence for case in spanscore.score([{"messages": messages}]).cases]
    assert [case.answer for case in cases] == [f"Book {n} has blank pages." for n in range(150)]
    assert [len(case.tool_calls) for case in cases] == [1] * 120 + [300] + [1] * 29
    assert cases[120].tool_calls[0].result == "Page 120000 is blank."


def test_a_first_row_that_is_longer_than_the_peek_shows_its_kind(monkeypatch):
    monkeypatch.setattr("spanscore.tables.dataset.PEEK_BYTES", 200)
    turn = [
        {"role": "user", "content": "Are dogs allowed?"},
        {"role": "assistant", "content": "No"},
    ]
    Path("log.jsonl").write_text(json.dumps({"messages": turn * 5}) + "\n")
    assert spanscore.score("log.jsonl").cases[0].evidence.answer == "No"


@pytest.mark.parametrize("packed", ["run", "qrels"])
def test_a_compressed_trec_file_is_the_one_that_the_error_names(cli, packed):
    files = {"run": b"q1 Q0 d1 1 2.5 mine\n", "qrels": b"q1 0 d1 1\n"}
    files[f"{packed}.gz"] = gzip.compress(files.pop(packed))
    for name, content in files.items():
        Path(name).write_bytes(content)
    run, qrels = sorted(files, reverse=True)
    done = cli("score", run, "--gold", qrels)
    assert done.code == 2 and f"{packed}.gz" in done.text and "unpack it" in done.text.lower()
