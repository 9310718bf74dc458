"""What is read for a case: its answer, documents, tokens and tool calls. Unknown beats wrong."""

import json

import pytest
from join_spans import (
    assistant,
    chain,
    chat,
    encode,
    gold,
    ids,
    key_values,
    read,
    search,
    span,
    tool,
    user,
    write,
)

from spanscore.config.attributes import AttributeNames
from spanscore.config.settings import Config
from spanscore.join.load import traced_runs
from spanscore.model.case import Document, ToolCall, Usage

Q = "Are dogs allowed?"
ANSWER = "Yes, dogs may travel on the outer deck."
PETS = ("pets", 'Dogs travel on the "outer" deck & must be on a lead.\n\nGuide dogs may go inside.')
FARES = ("fares", "An adult ticket to Ålnes costs 84 kroner, and a return costs 150 kroner.")
BIKES = ("bikes", "Bicycles travel free on every ferry, but cargo bikes need a reservation.")


def prompt(*documents):
    return "\n\n".join(["Context:", *(text for _, text in documents), f"Question: {Q}"])


@pytest.fixture
def one(tmp_path):
    def case(*steps, output=None, failed=False, relevant=(), config=None):
        rows = gold(Q, relevant_docs=dict.fromkeys(relevant, 1.0))
        [found] = read(
            tmp_path, rows, chain("ask", Q, output, *steps, failed=failed), config=config
        )
        return found

    return case


CHECKS = {
    "guardrail": chat(f"Is this reply safe?\n{ANSWER}", "safe"),
    "grader": chat(f"Grade it.\n{prompt(PETS)}\nAnswer: {ANSWER}", '{"score": 5, "why": "fine"}'),
    "prose": chat(f"Evaluate this.\n{ANSWER}", "Everything there is backed by its source."),
    "as a chat": chat([user(Q), assistant(ANSWER), user("Grade your reply.")], "8/10"),
    "failed": chat(f"Is this reply safe?\n{ANSWER}", None),
}


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
def test_a_check_after_the_answer_is_not_the_generator(one, check):
    case = one(search(Q, PETS, FARES), chat(prompt(PETS), ANSWER), check, output=ANSWER)
    assert (case.answer, ids(case), case.model_calls, case.error) == (ANSWER, ["pets"], 2, False)


@pytest.mark.parametrize(
    ("check", "answer", "error"),
    [
        ("guardrail", ANSWER, False),
        ("grader", ANSWER, False),
        ("prose", None, False),
        ("as a chat", None, False),
        ("failed", None, None),
    ],
)
def test_without_an_output_only_a_label_is_surely_a_check(one, check, answer, error):
    case = one(search(Q, PETS, FARES), chat(prompt(PETS), ANSWER), CHECKS[check])
    assert (case.answer, ids(case), case.error) == (answer, ["pets"], error)
    assert answer or "Record the answer" in case.unknown["answer"]


def test_a_check_of_the_question_that_runs_last_is_not_the_answer(one):
    check = chat(f"Is this safe to ask? {Q}", "yes")
    assert one(search(Q, PETS), chat(prompt(PETS), ANSWER), check).answer is None


def test_an_answer_refined_passage_by_passage_had_them_all(one):
    refine = chat(f"{prompt(FARES)}\nSo far: {ANSWER}", f"{ANSWER} No fare is listed.")
    assert ids(one(search(Q, PETS, FARES, BIKES), chat(prompt(PETS), ANSWER), refine)) == [
        "pets",
        "fares",
    ]


def test_two_models_asked_the_same_at_once_are_two_calls(tmp_path):
    slow, quick, root = encode(
        span("ask", chat(Q, ANSWER, name="big"), chat(Q, "Yes.", name="small"))
    )
    slow["endTimeUnixNano"] = root["endTimeUnixNano"]
    [run] = traced_runs([write(tmp_path / "run.jsonl", [slow, quick, root])], gold(Q), Config())
    assert run.cases[0].model_calls == 2


def test_spans_that_all_have_one_time(tmp_path):
    spans = encode(chain("ask", Q, None, search(Q, PETS, FARES), chat(prompt(PETS), ANSWER)))
    for made in spans:
        made |= {"startTimeUnixNano": 5, "endTimeUnixNano": 5}
    [run] = traced_runs([write(tmp_path / "run.jsonl", spans)], gold(Q), Config())
    assert (run.cases[0].answer, ids(run.cases[0])) == (ANSWER, ["pets"])


def test_a_failure_that_the_pipeline_got_round_is_no_error(one):
    parse = chain("parse", None, None, chat(Q, "Not JSON"), failed=True)
    assert (one(parse, output=ANSWER).error, one(parse).error) == (False, True)


def test_dropped_attributes_are_warned_of(tmp_path, caplog):
    [made] = encode(chain("ask", Q, ANSWER))
    path = write(tmp_path / "run.jsonl", [made | {"droppedAttributesCount": 3}])
    traced_runs([path], gold(Q), Config())
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in caplog.text


def test_a_revision_is_the_generator(one):
    better = "Yes, dogs may travel on the outer deck, on a lead."
    revise = chat(f"Check and improve this.\n{prompt(PETS, FARES)}\n{ANSWER}", better)
    case = one(search(Q, PETS, FARES), chat(prompt(PETS), ANSWER), revise)
    assert (case.answer, ids(case)) == (better, ["pets", "fares"])


def test_a_bare_yes_after_a_rewrite_is_the_answer(one):
    rewrite = chat(Q, "dogs on the ferry", system="Rewrite it.")
    generate = chat(f"{prompt(PETS)}\nSearched for: dogs on the ferry", "Yes.")
    assert one(rewrite, search("dogs on the ferry", PETS), generate).answer == "Yes."


def test_the_answer_is_what_the_user_saw(one):
    steps = search(Q, PETS), chat(prompt(PETS), ANSWER)
    assert one(*steps, output="I cannot help with that.").answer == "I cannot help with that."
    assert one(*steps, output={"answer": f"{ANSWER} [pets]"}).answer == f"{ANSWER} [pets]"
    for opaque in (
        "<generator object run at 0x7f>",
        f"Reply(text='{ANSWER}')",
        f"assistant: {ANSWER}",
        f"({ANSWER!r}, [])",
    ):
        assert one(*steps, output=opaque).answer == ANSWER
    for doubtful in ({"result": "ok"}, f"{ANSWER[:9]}..."):
        assert one(*steps, output=doubtful).answer is None
    for empty in ("", {"answer": ""}, assistant("")):
        assert one(*steps, output=empty).answer == ""
    assert one(*steps, output="Sorry, I can't...").answer == "Sorry, I can't..."


def test_a_rewrite_is_never_the_answer_of_a_crash(one):
    case = one(chat(Q, "dogs on the ferry"), search("dogs on the ferry", failed=True))
    assert (case.error, case.answer, case.usage) == (True, None, (Usage(None, 10, 2),))
    assert case.crashed_before_retrieval


def test_a_retry_that_succeeds_is_no_error(tmp_path):
    steps = search(Q, PETS), chat(prompt(PETS), None), chat(prompt(PETS), ANSWER)
    for trees in (steps, [span("POST", *steps)]):
        [case] = read(tmp_path, gold(Q), *trees)
        assert (case.error, case.answer, ids(case)) == (False, ANSWER, ["pets"])


def test_a_search_whose_generator_is_missing_is_unknown(tmp_path):
    other = "Where do bikes go?"
    trees = search(Q, PETS), search(other, BIKES), chat(f"{BIKES[1]}\nQuestion: {other}", "Below.")
    case, _ = read(tmp_path, gold(Q, other), *trees)
    assert (case.error, case.documents, case.tool_calls) == (None, None, None)


def test_a_call_without_tokens_makes_the_total_unknown(one):
    case = one(chat(Q, "dogs"), search("dogs", PETS), chat(prompt(PETS), ANSWER, tokens=(0, 0)))
    assert case.usage is None
    assert "include_usage" in case.unknown["usage"]


@pytest.mark.parametrize(
    "written",
    [
        lambda texts: "\n".join(texts),
        lambda texts: json.dumps(texts),
        lambda texts: repr(texts),
        lambda texts: " ".join(" ".join(texts).upper().split()),
        lambda texts: "".join(f"<p>{t.replace('&', '&amp;')}</p>" for t in texts),
    ],
    ids=["plain", "json", "repr", "folded", "html"],
)
def test_documents_are_those_in_the_prompt_in_its_order(one, written):
    case = one(search(Q, PETS, BIKES, FARES), chat(f"{written([FARES[1], PETS[1]])}\n{Q}", ANSWER))
    assert case.documents == (Document(*FARES), Document(*PETS))
    assert [document.id for document in case.candidates] == ["pets", "bikes", "fares"]
    assert case.context is None


def test_a_passage_inside_another_or_the_question_did_not_arrive(one):
    part, asked = ("part", FARES[1][:40]), ("faq", Q)
    assert ids(one(search(Q, part, FARES, asked), chat(prompt(FARES), ANSWER))) == ["fares"]
    assert ids(one(search(Q, part, FARES), chat(prompt(FARES, part), ANSWER))) == ["fares", "part"]


def test_passages_with_the_same_heading_are_told_apart(one):
    heading = "Skarvøy ferry, conditions of carriage, 2027 edition, part one. "
    a, b = (("a", heading + PETS[1]), ("b", heading + FARES[1]))
    assert ids(one(search(Q, a, b), chat(prompt(b), ANSWER))) == ["b"]


def test_a_passage_that_was_shortened_keeps_its_id_but_not_its_text(one):
    case = one(search(Q, PETS, FARES), chat(prompt(PETS, ("", FARES[1][:60])), ANSWER))
    assert case.documents == (Document(*PETS), Document("fares", None))
    assert FARES[1] not in case.passages[0]


def test_a_prompt_cut_at_a_round_length_proves_no_absence(one):
    system = f"{PETS[1]}\n{FARES[1]}\n{BIKES[1]}"[:100]
    case = one(search(Q, PETS, FARES, BIKES), chat(Q, ANSWER, system=system))
    assert case.documents is None


def test_a_passage_given_twice_uses_two_ranks(one):
    both = search(Q, PETS, name="keywords"), search(Q, FARES, PETS, name="vectors")
    assert ids(one(*both, chat(prompt(PETS, FARES, PETS), ANSWER))) == ["pets", "fares", "pets"]


def test_a_prompt_without_the_passages_had_none_unless_it_has_other_text(one):
    assert one(search(Q, PETS), chat(prompt(), ANSWER)).documents == ()
    assert one(search(Q, PETS), chat(prompt(FARES, BIKES, FARES), ANSWER)).documents is None
    assert one(search(Q, PETS), chat(prompt(), ANSWER, tokens=(900, 9))).documents is None
    assert one(search(Q), chat(prompt(), ANSWER)).documents == ()
    keep_none = chain("filter", [{"id": "pets", "text": PETS[1]}], [])
    assert one(search(Q, PETS), keep_none, chat(prompt(), ANSWER)).documents == ()


def test_ids_without_text(one):
    found = search(Q, {"id": 7}, {"id": 3}, {"id": 0})
    generate = chat(prompt(PETS, FARES, BIKES), ANSWER)
    assert ids(one(found, generate)) == ["7", "3", "0"]
    assert one(found, generate).documents_assumed
    assert ids(one(found, span("pii_filter"), generate)) == ["7", "3", "0"]
    assert one(found, chat(prompt(FARES, BIKES), ANSWER)).documents is None
    assert one(found, chat(f"Rank these for {Q}", "3"), generate).documents is None
    assert one(found, span("rerank"), generate).documents is None
    assert one(found, search(Q, {"id": 9}), generate).documents is None
    assert one(found, chat(f"[1] {PETS[1]}\n[2] {FARES[1]}\n{Q}", ANSWER)).documents is None


def test_ids_without_text_follow_the_labels_in_the_prompt(one):
    found = search(Q, {"id": "pets"}, {"id": "bikes"}, {"id": "fares"})
    labelled = chat(f"[fares] {FARES[1]}\n[pets] {PETS[1]}\n{Q}", ANSWER)
    assert ids(one(found, labelled)) == ["fares", "pets"]


UUID = "50408a19-66d5-4e48-b6a8-4353e9ec302"


@pytest.mark.parametrize(
    ("recorded", "relevant", "expected"),
    [
        (["a/pets.md#2", "a/fares.md#1"], "a/pets.md#2", ["a/pets.md#2", "a/fares.md#1"]),
        (["a/pets.md#2", "a/fares.md#1"], "a/pets.md", ["a/pets.md", "a/fares.md"]),
        (["/srv/kb/a/pets.md", "/srv/kb/fares.md"], "a/pets.md", ["a/pets.md", "fares.md"]),
        (["C:\\kb\\pets.v2.txt", "C:\\kb\\fares.txt"], "pets.v2", ["pets.v2", "fares"]),
        (["/kb/a/pets.md", "/kb/b/fares.md"], "pets.md", ["pets.md", "fares.md"]),
        (
            ["https://x.org/p?id=1.2", "10.1/a.b"],
            "10.1/a.b",
            ["https://x.org/p?id=1.2", "10.1/a.b"],
        ),
        (["pets_chunk_0", "fares_chunk_3"], "pets", ["pets", "fares"]),
        ([0, 12], "12", ["0", "12"]),
    ],
)
@pytest.mark.parametrize("field", ["id", "metadata"])
def test_ids_are_spelt_as_the_gold_set_spells_them(one, recorded, relevant, expected, field):
    documents = [
        {"id": name, "content": text}
        if field == "id"
        else {"id": f"{UUID}{n}", "content": text, "metadata": {"page": 12, "origin": name}}
        for n, (name, text) in enumerate(zip(recorded, (PETS[1], FARES[1]), strict=True))
    ]
    case = one(search(Q, *documents), chat(prompt(PETS, FARES), ANSWER), relevant=[relevant])
    assert ids(case) == expected


def test_generated_ids_are_not_passed_off_as_the_corpus_ids(one):
    case = one(search(Q, (f"{UUID}1", PETS[1])), chat(prompt(PETS), ANSWER), relevant=["pets"])
    assert case.documents == (Document(None, PETS[1]),)
    assert "document_id" in case.unknown["document_ids"]


def test_a_clipped_list_is_never_scored_as_whole(one):
    fields = {f"retrieval.documents.{n}.document.id": f"d{n}" for n in (2, 3)}
    clipped = span("retrieve", openinference__span__kind="RETRIEVER", **fields)
    case = one(clipped, chat(prompt(PETS), ANSWER))
    assert (case.documents, case.candidates) == (None, None)
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in case.unknown["documents"]


def test_values_cut_by_a_length_limit_are_unknown(one):
    listed = json.dumps([{"id": name, "text": text} for name, text in (PETS, FARES)])
    case = one(chain("retrieve", Q, listed[:100]), output=(ANSWER * 3)[:100])
    assert (case.answer, case.documents) == (None, None)
    assert all("LENGTH_LIMIT" in case.unknown[field] for field in ("answer", "documents"))


def hits(*documents):
    return [{"id": name, "text": text} for name, text in documents]


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


FIRST = [("a", "search", {"q": "dogs"}), ("b", "search", {"q": "fares"})]
SECOND = [("c", "book", {"seats": 2})]
RESULTS = {
    "a": compact(hits(PETS, FARES)),
    "b": compact(hits(FARES, BIKES)),
    "c": "Error: full",
}
CALLS = (
    ToolCall("search", {"q": "dogs"}, RESULTS["a"], False, 0),
    ToolCall("search", {"q": "fares"}, RESULTS["b"], False, 0),
    ToolCall("book", {"seats": 2}, RESULTS["c"], True, 1),
)


def agent(with_spans):
    old = [
        user("Earlier?"),
        assistant(None, ("z", "search", {})),
        {"role": "tool", "content": "[]"},
    ]
    messages, steps = [*old, assistant("No."), user(Q)], []
    for calls in (FIRST, SECOND):
        steps.append(chat(list(messages), None, calls=calls))
        steps += [tool(n, a, RESULTS[id], id=id) for id, n, a in reversed(calls)] * with_spans
        messages.append(assistant(None, *calls))
        messages += [
            {"role": "tool", "tool_call_id": c[0], "content": RESULTS[c[0]]} for c in calls
        ]
    return [*steps, chat(messages, ANSWER)]


@pytest.mark.parametrize("with_root", [True, False], ids=["one trace", "a trace a step"])
@pytest.mark.parametrize("with_spans", [True, False], ids=["tool spans", "replies only"])
def test_an_agents_calls_and_documents(tmp_path, with_spans, with_root):
    steps = agent(with_spans)
    for case in read(tmp_path, gold(Q), *([span("agent", *steps)] if with_root else steps) * 2):
        assert case.tool_calls == CALLS
        assert (ids(case), case.model_calls, case.answer) == (["pets", "fares", "bikes"], 3, ANSWER)
        assert case.error is False


@pytest.mark.parametrize("tool_is_traced", [True, False])
def test_an_agent_that_calls_tools_in_plain_text(tmp_path, tool_is_traced):
    action = 'Action: search\nAction Input: {"q": "dogs"}'
    later = [user(Q), assistant(action), user(f"Observation: {hits(PETS)}")]
    called = [tool("search", {"q": "dogs"}, hits(PETS))] * tool_is_traced
    steps = [
        span("step", step)
        for step in (chat(Q, action), *called, chat(later, f"Thought: I know.\nAnswer: {ANSWER}"))
    ]
    [case] = read(tmp_path, gold(Q), span("agent", *steps))
    assert (case.answer, case.model_calls) == (ANSWER, 2)
    assert (ids(case), case.tool_calls and len(case.tool_calls)) == (
        (["pets"], 1) if tool_is_traced else (None, None)
    )


def test_an_applications_own_spans_need_no_settings(tmp_path):
    look_up = span("look up", returned=hits(PETS, FARES))
    [case] = read(tmp_path, gold(Q), span("handle", look_up, chat(PETS[1], ANSWER), ticket__text=Q))
    assert (case.answer, ids(case)) == (ANSWER, ["pets"])


def test_a_sub_agents_calls_count(one):
    inner = [
        chat("Find the rule.", None, calls=[("b", "search", {"q": "dogs"})]),
        tool("search", {"q": "dogs"}, hits(PETS)),
        chat("Find the rule.", "On deck."),
    ]
    delegate = tool("ask_expert", {"task": "Find the rule."}, "On deck.", *inner)
    case = one(chat(Q, None, calls=[("a", "ask_expert", {})]), delegate, chat(Q, ANSWER))
    assert [(call.name, call.batch) for call in case.tool_calls] == [
        ("ask_expert", 0),
        ("search", 1),
    ]
    assert (case.answer, case.model_calls, ids(case)) == (ANSWER, 4, ["pets"])


def test_an_agent_that_does_not_search_has_no_documents(tmp_path):
    lazy = span("agent", chat("Hello there?", "Hello."))
    _, case = read(tmp_path, gold(Q, "Hello there?"), span("agent", *agent(True)), lazy)
    assert (case.documents, case.tool_calls) == ((), ())


def test_a_tool_that_returns_the_repr_of_documents(one):
    result = f"[Document(id='x', metadata={{'source': 'pets'}}, page_content={PETS[1]!r})]"
    steps = chat(Q, None, calls=FIRST[:1]), tool("search", {}, result), chat(Q, ANSWER)
    assert one(*steps, relevant=["pets"]).documents == (Document(*PETS),)


def test_scores_that_the_pipeline_recorded(tmp_path):
    def result(name, value, **more):
        fields = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value}
        return {"attributes": key_values(fields | more)}

    name = "gen_ai.evaluation.result"
    call, root = encode(chain("ask", Q, ANSWER, chat(Q, ANSWER, gen_ai__response__id="r1")))
    root["events"] = [{"name": name} | result("reward", 1), {"name": name} | result("bad", "NaN")]
    records = [
        {"eventName": name, "traceId": call["traceId"], "spanId": call["spanId"]}
        | result("tone", 0.5),
        {"eventName": name} | result("late", 0.25, **{"gen_ai.response.id": "r1"}),
    ]
    write(tmp_path / "spans.jsonl", [call, root])
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    (tmp_path / "logs.jsonl").write_text(json.dumps(logs))
    [run] = traced_runs([tmp_path], gold(Q), Config())
    assert run.cases[0].recorded_scores == {"late": 0.25, "reward": 1.0, "tone": 0.5}


@pytest.mark.parametrize(
    ("attributes", "names"),
    [
        ({"kb.keys": ["pets"], "kb.bodies": [PETS[1]]}, ("kb.keys", "kb.bodies")),
        ({"kb.0.key": "pets", "kb.0.para": PETS[1]}, ("kb.*.key", "kb.*.para")),
        ({"kb": [{"key": "pets", "para": PETS[1]}]}, ("key", "para")),
    ],
    ids=["parallel lists", "numbered keys", "objects"],
)
def test_in_house_attribute_names(tmp_path, attributes, names):
    tree = span("handle", span("look up", **attributes), acme__in=Q, acme__out=ANSWER)
    config = Config(attributes=AttributeNames("acme.in", *names, "acme.out"))
    [case] = read(tmp_path, gold(Q), tree, config=config)
    assert (case.answer, case.documents, case.error) == (ANSWER, (Document(*PETS),), False)
    assert case.latency == pytest.approx(0.3)


@pytest.mark.parametrize("record", ["spans", "results with ids", "results in order"])
def test_each_of_hundreds_of_parallel_calls_gets_its_own_result(tmp_path, record):
    numbers = range(450)
    names = [None if record == "results in order" else f"call-{n}" for n in numbers]
    calls = [(names[n], "weather", {"day": n % 400}) for n in numbers]
    results = [{"role": "tool", "tool_call_id": names[n], "content": f"{n} mm"} for n in numbers]
    spans = [tool("weather", None, f"{n} mm", id=names[n]) for n in numbers if record == "spans"]
    asking = chat("How wet?", None, calls=calls)
    answering = chat([user("How wet?"), assistant(None, *calls), *results], "It is very wet.")
    request = chain("agent", "How wet?", "It is very wet.", asking, *spans, answering)
    [case] = read(tmp_path, gold("How wet?"), request)
    assert [(call.arguments, call.result) for call in case.tool_calls] == [
        ({"day": n % 400}, f"{n} mm") for n in numbers
    ]
