import asyncio
import json
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import cached, row, scores, write_settings
from scripted_server import Response, completion, error, material, overlap_judge

from spanscore.judge.chat.parse import UnreadableError, parse
from spanscore.judge.chat.server_error import ServerError
from spanscore.judge.questions import PASS_OR_FAIL
from spanscore.judge.replies import Assessment

pytest_plugins = ["judging"]

METRIC = "answer_correctness"
RIGHT = '{"expected": "300", "given": "300", "grade": "complete"}'
WRONG = RIGHT.replace("complete", "wrong")
MANY = [row(str(number)) for number in range(30)]
SECRET = "sk-not-a-real-key"


def only_for(id, reply):
    return lambda body: reply if f"({id})" in material(body)["question"] else overlap_judge(body)


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{RIGHT}\n```",
        f"<think>Perhaps {WRONG}</think>\n{RIGHT}",
        f"Perhaps {WRONG}, or {{not}}.</think>{RIGHT} Done.",
        f"First: {WRONG}\nOn reflection: {RIGHT}",
        RIGHT.replace("complete", " Complete").replace("grade", "Grade"),
        RIGHT.replace('"300"', '"</think>\\ud83d"'),
    ],
)
def test_replies_that_can_be_read(serve, score, text):
    server = serve(lambda _: text)
    assert scores(score([row()], METRIC), METRIC) == [1]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "reason", "calls"),
    [
        ("The grade is complete.", "does not end in a JSON object", 2),
        (f"{RIGHT} but finally {RIGHT[:-9]}", "does not end in a JSON object", 2),
        (f"{RIGHT} but finally {RIGHT.replace('complete', 'A+')}", "is not one of", 2),
        (f"<think>{RIGHT}", "before its thinking does", 2),
        ('{"expected": "300", "given": "300"}', 'lacks "grade"', 2),
        (RIGHT[:-1] + ', "grade": "wrong"}', "a field twice", 2),
        ("[" * 200_000, "broken", 2),  # deeper than any Python version parses
        (completion(None), "does not end in a JSON object", 2),
        (completion(RIGHT[:20], finish_reason="length"), "max_tokens under [judge]", 2),
        (completion(None, refusal="No."), "content filter", 1),
        (error(400, "Filtered.", code="content_filter"), "content filter", 1),
        (error(400, "Over the context length: shorten response_format."), "too long", 1),
        (Response(b"<html>Log in</html>"), "other than a chat completion", 3),
        (Response({"choices": [5]}), "other than a chat completion", 1),
        (Response({"error": {"message": "busy"}}), "other than a chat completion", 3),
        (error(500, "Oops."), "HTTP 500", 3),
        (Response(None), "hung up", 3),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_reply_fails_only_its_case(serve, score, reply, reason, calls):
    server = serve(only_for("bad", reply))
    finished = score([row("bad"), row("good")], METRIC)
    assert scores(finished, METRIC) == [None, 1]
    assert reason in finished.json["cases"][0]["failed"][METRIC]
    assert (len(server.requests), len(cached())) == (calls + 1, 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda findings: findings.clear(),
        lambda findings: findings.pop("2"),
        lambda findings: findings.update({"3": findings["1"]}),
        lambda findings: findings["1"].update(passages=[7]),
    ],
)
def test_each_sentence_needs_exactly_one_verdict_and_gets_a_second_chance(serve, score, damage):
    def script(body):
        reply = overlap_judge(body)
        if "(bad)" in str(body) or "unusable" not in str(body):
            damage(reply["sentences"])
        return reply

    serve(script)
    rows = [row(id, "The fee is 300 EUR. It is due.") for id in ("bad", "good")]
    finished = score(rows, "faithfulness")
    assert scores(finished, "faithfulness") == [None, 0.5]
    assert '{"sentences"' in finished.json["cases"][0]["failed"]["faithfulness"]
    assert scores(score(rows[1:], "faithfulness", "--offline"), "faithfulness") == [0.5]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from([*'{}[]",:1 ', '"verdict":', '"pass"', '{"reason":"",', "</think>", "null"])
    ).map("".join)
)
def test_any_text_is_a_whole_reply_or_unreadable(text):
    with suppress(UnreadableError):
        assert parse(text, PASS_OR_FAIL, Assessment).verdict == "pass"


@pytest.mark.parametrize(
    ("has_it", "refusal", "dropped"),
    [
        (
            lambda body: "temperature" in body,
            error(400, "Only the default is supported.", param="temperature"),
            ["temperature"],
        ),
        (
            lambda body: "seed" in body,
            Response([{"error": {"message": 'Unknown name "seed": Cannot find field.'}}], 400),
            ["seed"],
        ),
        (
            lambda body: "max_completion_tokens" not in body,
            error(400, "Use 'max_completion_tokens' instead of 'max_tokens'."),
            ["max_tokens"],
        ),
        (
            lambda body: "response_format" in body,
            error(422, "response_format is not supported"),
            ["json_schema", "response_format"],
        ),
        (
            lambda body: body["messages"][0]["role"] == "system",
            error(400, "System role not supported"),
            ["system messages"],
        ),
    ],
)
def test_a_refused_parameter_is_dropped_once_and_the_cache_replays(
    serve, score, has_it, refusal, dropped
):
    extra = "concurrency = 1\nmax_tokens = 99\nparameters.seed = 1"
    server = serve(lambda body: refusal if has_it(body) else overlap_judge(body), extra)
    assert scores(score(MANY[:3], METRIC), METRIC) == [1, 1, 1]
    assert len(server.requests) == 3 + len(dropped)
    assert cached()[0]["dropped"] == dropped
    assert score(MANY[:3], METRIC, "--offline").code == 0


@pytest.mark.parametrize(
    ("reply", "code", "advice"),
    [
        (error(401, f"Incorrect API key provided: {SECRET}"), 2, "refuses the key in MY_KEY"),
        (error(404, "No such thing.", code="model_not_found"), 2, "no model 'scripted'"),
        (error(429, "Check your plan.", code="insufficient_quota"), 3, "quota is spent"),
        (error(429, "Later.", {"Retry-After": 3600}), 3, "a wait of 3,600 s"),
    ],
)
def test_faults_that_stop_the_run_at_once(serve, score, monkeypatch, reply, code, advice):
    monkeypatch.setenv("MY_KEY", SECRET)
    extra = 'api_key_env = "MY_KEY"\nconcurrency = 1'
    server = serve(lambda body: reply if len(server.requests) > 2 else overlap_judge(body), extra)
    finished = score(MANY, METRIC)
    assert (finished.code, len(server.requests), len(cached())) == (code, 3, 2)
    assert advice in finished.text
    assert SECRET not in finished.text + "".join(path.read_text() for path in Path().glob("*"))


def test_a_server_that_always_fails_is_given_up(serve, score):
    server = serve(lambda _: error(502, "Bad gateway"), "concurrency = 1")
    finished = score(MANY, METRIC)
    assert (finished.code, len(server.requests)) == (3, 24)
    assert "30 of 30 judge calls are missing" in finished.text
    assert "cannot be made: the judge answered HTTP 502" in finished.text
    assert "0 cached, 0 calls" in finished.text


def test_an_error_sent_with_status_200_counts_as_that_error(serve, score):
    limited = Response({"error": {"message": "Rate limit exceeded upstream", "code": 429}})
    server = serve(lambda body: limited if len(server.requests) < 5 else overlap_judge(body))
    assert scores(score([row()], METRIC), METRIC) == [1]
    serve(lambda _: Response({"error": {"message": "Add funds", "code": 402}}))
    assert "quota is spent" in score([row("other")], METRIC).text


@pytest.mark.parametrize("key", ["x", "1", "complete"])
def test_a_stand_in_key_damages_neither_replies_nor_complaints(serve, score, monkeypatch, key):
    monkeypatch.setenv("MY_KEY", key)
    serve(
        only_for("bad", error(400, f"Over the context length for {key}.")), 'api_key_env="MY_KEY"'
    )
    finished = score([row("bad"), row("good")], f"{METRIC},faithfulness")
    assert scores(finished, METRIC) == scores(finished, "faithfulness") == [None, 1]
    assert finished.json["cases"][0]["failed"][METRIC].endswith("context length for ***.")


def test_concurrency_is_bounded_and_backs_off(simulate, score):
    changes = []  # to the number of calls in flight

    async def wait(_):
        changes.append(1)
        is_crowded = sum(changes) > 2
        await asyncio.sleep(1)
        changes.append(-1)
        if is_crowded:
            raise ServerError(429, "Slow down.", "slow down.", "", wait=1e-6)

    requests = simulate(wait, "concurrency = 8")
    assert scores(score(MANY, METRIC), METRIC) == [1] * 30
    assert max(accumulate(changes)) == 8 and len(requests) < 70


def test_cases_that_always_fail_do_not_pass_for_an_outage(simulate, score):
    async def wait(body):
        if "(bad" in str(body):
            await asyncio.sleep(1)
            raise ServerError(500, "Oops.", "oops.", "", 0)

    simulate(wait)
    rows = [*(row(f"bad{n}") for n in range(10)), row("good")]
    assert scores(score(rows, METRIC), METRIC) == [None] * 10 + [1]


def test_a_server_that_never_replies_is_given_up(simulate, score):
    requests = simulate(lambda _: asyncio.sleep(10**6), "concurrency = 1")
    assert score(MANY, METRIC).code == 3
    assert len(requests) <= 4


def test_a_server_that_falls_silent_is_given_up(simulate, score, monkeypatch):
    monkeypatch.setattr("spanscore.judge.chat.client.TIMEOUTS_IN_A_ROW", 1)
    simulate(lambda body: asyncio.sleep(1 if "(0)" in str(body) else 10**6))
    finished = score(MANY, METRIC)
    assert finished.code == 3 and "29 of 30 judge calls are missing" in finished.text


def test_a_reply_that_trickles_meets_its_deadline(serve, score):
    slow = Response(completion(RIGHT).body, seconds_per_byte=0.05)
    serve(lambda _: slow, "timeout = 0.15")
    assert "no reply within 0.15 s" in score([row()], METRIC).text


def test_a_prompt_that_the_server_cut_is_not_scored(serve, score):
    serve(lambda body: completion(overlap_judge(body), prompt_tokens=2048))
    finished = score([row("long", contexts=["word " * 2100]), row("short")], "faithfulness")
    assert scores(finished, "faithfulness") == [None, 1]
    assert "cut the prompt short" in finished.text


def test_a_base_url_in_the_file_gets_no_key_unless_it_names_one(serve, score, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", SECRET)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {SECRET}\nauthorization: Bearer {SECRET}")
    server = serve()
    assert score([row("a")], METRIC).code == 0
    assert SECRET not in json.dumps(server.headers) and "authorization" not in server.headers[0]

    monkeypatch.setenv("MY_KEY", "mine\n")
    write_settings(server.url, 'api_key_env = "MY_KEY"')
    score([row("b")], METRIC)
    assert server.headers[1]["authorization"] == "Bearer mine"
    assert SECRET not in json.dumps(server.headers)

    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    write_settings(None)
    score([row("c")], METRIC)
    assert server.headers[2]["authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize(
    "line",
    [f'api_key_env = "{SECRET}"', 'base_url = "localhost:1"', 'base_url = "http://localhost:x"'],
)
def test_bad_settings_are_named(score, line):
    write_settings(None, line)
    finished = score([row()], METRIC)
    assert finished.code == 2 and line.split()[0] in finished.text and SECRET not in finished.text
