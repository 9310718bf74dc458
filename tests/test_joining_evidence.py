"""Values come from evidence: what the calls read, what the prompt holds, and what the ids say."""

import json
import random

import pytest
from helpers import write_rows
from join_spans import (
    assistant,
    chain,
    chat,
    encode,
    gold,
    ids,
    read,
    search,
    span,
    tool,
    user,
    write,
)

from spanscore.config.prices import Price, cost_of, find_price
from spanscore.config.settings import Config
from spanscore.dialects.step import Passage
from spanscore.errors import InputError
from spanscore.join.extract.locate import locate
from spanscore.join.load import traced_runs
from spanscore.model.case import GoldRow, Usage
from spanscore.model.tokens import read_usage
from spanscore.model.unknown import Unknown
from spanscore.tables.dataset import Dataset
from spanscore.tables.samples import load_samples

Q = "Are dogs allowed?"
ANSWER = "Yes, dogs may travel on the outer deck."
PETS = ("pets", "Dogs travel on the outer deck and must be on a lead at all times.")
FARES = ("fares", "An adult ticket to Ålnes costs 84 kroner, and a return costs 150 kroner.")
BIKES = ("bikes", "Bicycles travel free on every ferry, but cargo bikes need a reservation.")
DAY = 86_400


def prompt(*texts, question=Q):
    texts = [text if isinstance(text, str) else text[1] for text in texts]
    return "\n\n".join(["Context:", *texts, f"Question: {question}"])


@pytest.fixture
def silent(tmp_path):
    """The case of some steps under a span that records neither question nor answer."""

    def case(*steps):
        [found] = read(tmp_path, gold(Q), span("POST", *steps))
        return found

    return case


def runs_of(tmp_path, spans, rows, **settings):
    return traced_runs([write(tmp_path / "run.jsonl", spans)], rows, Config(**settings))


@pytest.mark.parametrize("system", ["You are the ferry's assistant.", "You are the check-in desk."])
def test_a_word_in_the_system_prompt_does_not_choose_the_answer(silent, system):
    notes = "Dogs: outer deck only, on a lead."
    writer = chat(f"{notes}\nQuestion: {Q}", ANSWER, system=system)
    case = silent(search(Q, PETS), chat(f"Take notes.\n{prompt(PETS)}", notes), writer)
    assert (case.answer, ids(case)) == (None, ["pets"])


SECOND_CALLS = {
    "a review": (f"Beurteile.\n{prompt(PETS)}\n{ANSWER}", "Yes: dogs may travel on the deck."),
    "follow-ups": (f"What next?\nQuestion: {Q}\n{ANSWER}", "May dogs travel on the inner deck?"),
    "a translation": (f"Auf Deutsch:\n{ANSWER}", "Ja, Hunde dürfen auf dem Außendeck reisen."),
    "a heading": (f"Name this chat: {Q}", "Dogs on the ferry trip"),
    "another sample": (prompt(PETS), "No, dogs are not allowed at all."),
}


@pytest.mark.parametrize("second", SECOND_CALLS.values(), ids=SECOND_CALLS)
def test_of_two_calls_that_could_be_the_generator_neither_is_chosen(silent, second):
    case = silent(search(Q, PETS), chat(prompt(PETS), ANSWER), chat(*second))
    assert (case.answer, case.model_calls) == (None, 2)
    assert "two model calls" in case.unknown["answer"]


def test_a_routers_label_is_not_the_answer_of_a_question_that_it_turned_away(tmp_path):
    served = span("POST", chat(Q, "rules", system="Route it."), chat(prompt(PETS), ANSWER))
    refused = span("POST", chat("Any jokes?", "off_topic", system="Route it."))
    cases = read(tmp_path, gold(Q, "Any jokes?"), served, refused)
    assert [case.answer for case in cases] == [ANSWER, None]


def test_an_output_under_a_key_of_the_applications_own_must_be_the_reply(tmp_path):
    for shown, answer in ((ANSWER, ANSWER), ("I cannot discuss animals here.", None)):
        [case] = read(tmp_path, gold(Q), chain("ask", Q, {"antwort": shown}, chat(Q, ANSWER)))
        assert case.answer == answer


@pytest.mark.parametrize("label", ["belegt", "合格", "4", '```json\n{"ok": true}\n```'])
def test_a_label_on_an_earlier_reply_is_no_answer_in_any_language(silent, label):
    assert silent(chat(prompt(PETS), ANSWER), chat(f"Prüfe:\n{ANSWER}", label)).answer == ANSWER


def test_a_label_that_is_a_word_of_the_answer_shows_in_the_rest_of_the_run(tmp_path):
    def ask(question):
        return span("POST", chat(question, ANSWER), chat(f"Gut?\n{ANSWER}", "yes", system="Prüfe"))

    questions = [Q, "And cats?"]
    cases = read(tmp_path, gold(*questions), *map(ask, questions))
    assert [case.answer for case in cases] == [ANSWER] * 2
    assert read(tmp_path, gold(Q), ask(Q))[0].answer is None


def test_a_short_answer_drawn_from_notes_is_not_taken_for_a_label(silent):
    notes = "The rules say that dogs go on the outer deck."
    assert silent(chat(prompt(PETS), notes), chat(prompt(notes), "Outer deck")).answer is None


def test_a_later_step_that_replaces_the_reply_leaves_the_answer_unknown(silent):
    guard = chain("guard", ANSWER, "I cannot discuss animals here.")
    assert silent(chat(prompt(PETS), ANSWER), guard).answer is None
    assert silent(chain("rag", Q, ANSWER, chat(prompt(PETS), ANSWER)), guard).answer is None


@pytest.mark.parametrize("marker", ["[Scrubbed due to 'auth']", "Ask [REDACTED_NAME] at the desk."])
def test_redacted_values_are_unknown(tmp_path, silent, marker):
    assert read(tmp_path, gold(Q), chain("ask", Q, marker, chat(Q, ANSWER)))[0].answer is None
    assert silent(search(Q, PETS, FARES), chat(prompt(PETS, marker), ANSWER)).documents is None


def test_a_trace_that_lost_its_root_is_not_taken_as_whole(tmp_path):
    other = "And cats?"
    whole = encode(chain("ask", other, "No.", chat(other, "No.")))
    killed = encode(chain("ask", Q, ANSWER, chat(Q, "dog rules")))[:-1]
    [run] = runs_of(tmp_path, whole + killed, gold(Q))
    assert (run.cases[0].answer, run.cases[0].error, run.cases[0].usage) == (None, None, None)
    assert "not exported" in run.cases[0].unknown["answer"]


def test_a_callers_span_in_another_service_is_no_loss(tmp_path):
    spans = encode(chain("ask", Q, ANSWER, chat(Q, ANSWER)))
    spans[-1]["parentSpanId"] = "c" * 16
    assert runs_of(tmp_path, spans, gold(Q))[0].cases[0].answer == ANSWER


def test_a_span_that_litellm_shares_between_calls_gives_no_answer(tmp_path):
    [case] = read(
        tmp_path, gold(Q), chat(Q, "A made-up passage.", name="POST", litellm__call_id="1")
    )
    assert case.answer is None
    assert "USE_OTEL_LITELLM_REQUEST_SPAN" in case.unknown["answer"]


def test_where_a_sentence_is_widened_the_context_is_what_the_prompt_holds(silent):
    window = f"Cats must stay in their baskets. {PETS[1]} Guide dogs may enter the salon too."
    case = silent(search(Q, PETS), chat(prompt(window), ANSWER))
    assert ids(case) == ["pets"]
    assert window in case.passages[0]
    headed = f"Source: Conditions of carriage, second edition\n[1] {PETS[1]}"
    assert silent(search(Q, PETS), chat(prompt(headed), ANSWER)).passages == [PETS[1]]


def test_a_prompt_that_ends_with_words_of_a_dropped_passage_is_whole(silent):
    faq = ("faq", "May I bring a parrot?\nAnswer: Only in a cage, and only on the outer deck.")
    text = f"{prompt(PETS)}\n".ljust(192) + "\nAnswer:"
    assert ids(silent(search(Q, PETS, faq), chat(text, ANSWER))) == ["pets"]


@pytest.mark.parametrize(("kept", "expected"), [(3, 3), (2, None)])
@pytest.mark.parametrize("lines", [1, 4])
def test_bare_ids_count_only_if_the_prompts_can_hold_them(tmp_path, kept, expected, lines):
    def text(number):
        return "\n".join(f"Line {line} of rule {number} applies." for line in range(lines))

    questions = [f"What does rule {number} say?" for number in range(12)]
    trees = []
    for first, question in enumerate(questions):
        found = [(first + step) % 12 for step in range(3)]
        asked = chat(prompt(*map(text, found[:kept]), question=question), ANSWER)
        trees.append(span("POST", search(question, *({"id": f"r{n}"} for n in found)), asked))
    cases = read(tmp_path, gold(*questions), *trees)
    assert {case.documents and len(case.documents) for case in cases} == {expected}
    assert all(case.candidates_ranked and len(case.candidates) == 3 for case in cases)


def test_candidates_are_ranked_only_as_one_retrievers_own_list(silent):
    def around(outer, *inner):
        outer.children = inner
        return outer

    def ranking(*searches):
        case = silent(*searches, chat(prompt(PETS), ANSWER))
        return [document.id for document in case.candidates] if case.candidates_ranked else None

    keywords, vectors = search(Q, FARES, PETS, name="bm25"), search(Q, BIKES, PETS, name="dense")
    assert ranking(keywords, chain("rerank", Q, [{"id": "pets", "text": PETS[1]}])) == [
        "fares",
        "pets",
    ]
    assert ranking(keywords, vectors) is None
    assert ranking(around(search(Q, PETS, BIKES), keywords, vectors)) == ["pets", "bikes"]
    assert ranking(around(search(Q, PETS), keywords)) == ["fares", "pets"]


def test_a_tool_has_the_name_that_the_model_asked_for(silent):
    calls = [("a", "search", {"q": "dogs"})], [("b", "transfer_to_pets", {})]
    first = [
        user(Q),
        assistant(None, *calls[0]),
        {"role": "tool", "tool_call_id": "a", "content": "x"},
    ]
    second = [
        *first,
        assistant(None, *calls[1]),
        {"role": "tool", "tool_call_id": "b", "content": "y"},
    ]
    start = chat(Q, None, calls=calls[0]), tool("FunctionTool.call", {"q": "dogs"}, "x")
    for hand_off in ([tool("handoff to Pets", None, None)], []):
        case = silent(*start, chat(first, None, calls=calls[1]), *hand_off, chat(second, ANSWER))
        assert [call.name for call in case.tool_calls] == ["search", "transfer_to_pets"]


def test_a_function_that_only_formats_a_reply_is_no_tool_call(silent):
    route = chat(Q, None, calls=[("a", "Route", {"to": "rules"})], system="Route it.")
    answer = chat(prompt(PETS), None, calls=[("b", "CitedAnswer", {"answer": ANSWER})])
    case = silent(route, search(Q, PETS), answer)
    assert (case.answer, case.tool_calls, ids(case)) == (ANSWER, (), ["pets"])


HOSTED = {
    "Anthropic": [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "dogs"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": "On deck."},
    ],
    "GenAI": [
        {
            "type": "server_tool_call",
            "id": "s",
            "name": "web_search",
            "server_tool_call": {"type": "web_search", "query": "dogs"},
        },
        {"type": "server_tool_call_response", "id": "s", "server_tool_call_response": "On deck."},
    ],
}


@pytest.mark.parametrize("parts", HOSTED.values(), ids=HOSTED)
def test_a_tool_that_the_provider_ran_shares_a_reply_with_the_answer(silent, parts):
    call = chat(Q, ANSWER)
    blocks = [{"type": "text", "text": text} for text in (ANSWER[:12], ANSWER[12:])]
    call.attributes["gen_ai.output.messages"] = [{"role": "assistant", "parts": parts + blocks}]
    case = silent(call)
    assert case.answer == ANSWER
    assert [(c.name, c.arguments, c.result) for c in case.tool_calls] == [
        ("web_search", {"query": "dogs"}, "On deck.")
    ]


def test_a_back_ends_span_type_does_not_override_the_producers(silent):
    found, call = search(Q, FARES, PETS), chat(prompt(PETS), ANSWER)
    for made in (found, call):
        made.attributes |= {"mlflow.spanType": '"UNKNOWN"', "langfuse.observation.type": "span"}
    assert ids(silent(found, call)) == ["pets"]


@pytest.mark.parametrize(("raised", "error"), [("GraphInterrupt", False), ("KeyError", True)])
def test_a_pause_for_approval_is_no_crash(silent, raised, error):
    node = span("approve", failed=True, error__type=f"langgraph.errors.{raised}")
    assert silent(chat(Q, None, calls=[("a", "cancel", {})]), node).error is error


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ({"error": "", "allowed": True}, False),
        ({"rows": [{"error": "disk full"}], "error": None}, False),
        ({"jsonrpc": "2.0", "error": {"code": -1}}, True),
        ({"result": {"content": [], "isError": True}}, True),
        ("{'id': 1, 'error': 'gone'}", True),
    ],
)
def test_a_results_error_is_read_alike_in_spans_and_samples(silent, result, failed):
    row = {"query": Q, "answer": ANSWER, "tool_calls": [{"name": "look", "result": result}]}
    [sample] = load_samples(Dataset(write_rows("samples.jsonl", [row])), None).cases
    traced = silent(tool("look", {}, result), chat(Q, ANSWER))
    assert [case.tool_calls[0].failed for case in (sample, traced)] == [failed, failed]


@pytest.mark.parametrize(
    ("recorded", "reason"),
    [("end_turn", "stop"), ("MAX_TOKENS", "length"), ("content-filter", "filtered"), ("?", None)],
)
def test_finish_reasons_have_one_spelling(silent, recorded, reason):
    row = {"query": Q, "answer": ANSWER, "finish_reason": recorded}
    [sample] = load_samples(Dataset(write_rows("samples.jsonl", [row])), None).cases
    in_message = chat(Q, ANSWER)
    in_message.attributes["gen_ai.output.messages"][0]["finish_reason"] = recorded
    traced = (
        silent(chat(Q, ANSWER, gen_ai__response__finish_reasons=[recorded])),
        silent(in_message),
    )
    assert [case.finish_reason for case in (sample, *traced)] == [reason] * 3


def test_a_reply_that_is_only_thinking_is_what_the_user_saw(silent):
    assert silent(chat(Q, "<think>Dogs are")).answer == "<think>Dogs are"
    assert silent(chat(Q, [{"type": "reasoning", "content": "Dogs are"}])).answer == ""


USAGES = {
    "OpenAI": {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 400},
        "completion_tokens_details": {"reasoning_tokens": 30},
    },
    "xAI": {
        "prompt_tokens": 1000,
        "completion_tokens": 70,
        "total_tokens": 1100,
        "prompt_tokens_details": {"cached_tokens": 400},
        "completion_tokens_details": {"reasoning_tokens": 30},
    },
    "Anthropic": {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 100},
    "a gateway": {"prompt_tokens": 1000, "cache_read_input_tokens": 400, "completion_tokens": 100},
    "Gemini": {
        "promptTokenCount": 1000,
        "cachedContentTokenCount": 400,
        "candidatesTokenCount": 70,
        "thoughtsTokenCount": 30,
    },
    "Langfuse": {
        "input": 600,
        "input_cached_tokens": 400,
        "output": 70,
        "output_reasoning_tokens": 30,
    },
}


@pytest.mark.parametrize("usage", USAGES.values(), ids=USAGES)
def test_each_providers_tokens_add_up_alike(silent, usage):
    generation = span(
        "llm",
        langfuse__observation__type="generation",
        langfuse__observation__input=[user(Q)],
        langfuse__observation__output=ANSWER,
        langfuse__observation__usage_details=usage,
    )
    assert read_usage(None, usage) == silent(generation).usage[0] == Usage(None, 1000, 100, 400)


def test_counts_that_contradict_their_total_are_unknown():
    assert isinstance(read_usage("m", {"input": 10, "output": 5, "total": 99}), Unknown)


def test_cache_reads_and_writes_have_prices_of_their_own():
    price = find_price({"m": Price(10, 20, cached_input=1, cache_write=12)}, "m-2026-01-31")
    expected = (500 * 10 + 400 * 1 + 100 * 12 + 50 * 20) / 1e6
    assert cost_of(Usage("m", 1000, 50, 400, 100), price) == pytest.approx(expected)


def asked_on(day, questions):
    trees = [chain("ask", question, f"Day {day}.", chat(question, "x")) for question in questions]
    return encode(*trees, start=1_800_000_000 + day * DAY)


def test_runs_appended_on_different_days_are_not_trials(tmp_path):
    questions = [f"What is rule {word}?" for word in ("one", "two", "three")]
    rows, spans = gold(*questions), asked_on(0, questions) + asked_on(1, questions)
    found = runs_of(tmp_path, spans, rows)
    assert [(run.name, run.cases[0].answer) for run in found] == [
        ("run-2027-01-15", "Day 0."),
        ("run-2027-01-16", "Day 1."),
    ]
    assert [len(run.cases) for run in runs_of(tmp_path, spans, rows, merge=True)] == [6]
    resumed = asked_on(0, questions[:2]) + asked_on(1, questions[2:])
    assert [len(run.cases) for run in runs_of(tmp_path, resumed, rows)] == [3]
    retried = asked_on(0, questions) + asked_on(1, questions[:1])
    with pytest.raises(InputError, match="--merge"):
        runs_of(tmp_path, retried, rows)
    assert len(runs_of(tmp_path, retried, None)) == 1


def test_a_file_for_each_turn_of_conversations_that_open_alike_is_one_run(tmp_path):
    rows = [
        GoldRow(f"{name}{n}", question, conversation=name)
        for name in "ab"
        for n, question in enumerate(["Hello", f"What about {name}?"])
    ]
    for n, row in enumerate(rows):
        call = chat(row.query, f"For {row.id}.", gen_ai__conversation__id=row.conversation)
        write(tmp_path / f"{n}.jsonl", encode(call, start=1_800_000_000 + n))
    [run] = traced_runs([tmp_path], rows, Config())
    assert [case.answer for case in run.cases] == [f"For {row.id}." for row in rows]


def test_a_case_id_with_another_rows_question_is_refused(tmp_path):
    with pytest.raises(InputError, match="'q2', but the question of 'q1'"):
        read(tmp_path, gold(Q, "And cats?"), chain("ask", Q, ANSWER, spanscore__case_id="q2"))


@pytest.mark.parametrize("seed", range(30))
def test_any_choice_of_passages_is_found_in_its_order(seed):
    chance = random.Random(seed)
    words = [f"w{n}" for n in range(300)] + list("犬猫船")
    texts = [" ".join(chance.choices(words, k=chance.randint(8, 40))) for _ in range(8)]
    texts.append(texts[0][: texts[0].rindex(" ")])  # One passage lies inside another.
    passages = [Passage(str(n), text) for n, text in enumerate(texts)]
    chance.shuffle(passages)
    chosen = passages[:4] if seed % 2 else chance.sample(passages, 4)
    write_out = chance.choice(["\n\n".join, json.dumps, lambda some: " | ".join(some).upper()])
    found = locate(passages, write_out([passage.text for passage in chosen]))
    assert [(x.passage, x.is_whole) for x in found] == [(passage, True) for passage in chosen]


def test_inspect_says_how_each_value_was_established(cli):
    steps = search(Q, PETS, FARES), chat(prompt(PETS), ANSWER), chat(f"Safe?\n{ANSWER}", "safe")
    path = write(write_rows("run.jsonl", []), encode(span("POST", *steps)))
    rows = write_rows("rows.jsonl", [{"id": "q1", "query": Q, "gold_facts": ["on a lead"]}])
    [record] = cli("inspect", path, "--gold", rows, "--json").json
    assert record["established"]["documents"] == "found in the generator's prompt"
    assert "only gave a label" in record["established"]["generator"]
    for flags in ([], ["--case", "q1"]):
        shown = cli("inspect", path, "--gold", rows, *flags).text
        assert "answer: the generator's reply" in shown
    assert "Gold facts (1)" in shown


def test_passages_that_differ_in_one_word_are_told_apart(silent):
    found = [(f"d{n}", f"{PETS[1]} This is rule {n}. {PETS[1]}") for n in range(40)]
    read = found[30:1:-2]
    assert ids(silent(search(Q, *found), chat(prompt(*read), ANSWER))) == [n for n, _ in read]
