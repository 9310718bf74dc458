"""A loopback stand-in for each provider, with the habits that its documentation, its source or
its users' reports show. The judge runs with default settings unless a test says otherwise."""

import asyncio
import json
import shutil
import ssl
import subprocess
import threading
import time
from email.utils import formatdate
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import cached, closed_port, row, scores, write_settings
from scripted_server import Response, ScriptedServer, completion, error, material, overlap_judge

from spanscore.judge.chat.endpoint import Endpoint
from spanscore.judge.chat.errors import classify
from spanscore.judge.chat.server_error import read_error

pytest_plugins = ["judging"]

METRIC = "answer_correctness"
ROWS = [row(str(number)) for number in range(30)]
KEY = "sk-not-a-real-key"
PRICE = "[prices.scripted]\ninput = 1\noutput = 10\ncached_input = 0.1\ncache_write = 2"


def first(times, reply):
    """A script that gives `reply` to the first few requests, and then judges."""
    replies = iter([reply] * times)
    return lambda body: next(replies, None) or overlap_judge(body)


def for_case(id, reply):
    return lambda body: reply if f"({id})" in material(body)["question"] else overlap_judge(body)


def with_usage(**usage):
    def script(body):
        response = completion(overlap_judge(body))
        response.body["usage"] = usage
        return response

    return script


def formats(requests):
    return [body.get("response_format", {}).get("type") for body in requests]


# Ollama


def ollama(tokens_per_character, context=4096, kept=None):
    """Cuts an overlong prompt to about half of the context, and says nothing but the count."""

    def script(body):
        prompt = "".join(message["content"] for message in body["messages"])
        plain = sum(character.isascii() for character in prompt)
        tokens = int(plain / 4 + (len(prompt) - plain) * tokens_per_character)
        if tokens >= context:
            tokens = kept or context - (context - 5) // 2
        return completion(overlap_judge(body), prompt_tokens=tokens)

    return script


SCRIPTS = {
    "English": "The ferry leaves the harbour at nine. ",
    "Chinese": "渡轮每天早上九点从港口出发并在中午到达岛上",
    "Japanese": "フェリーは毎朝九時に港を出発します",
    "Thai": "เรือข้ามฟากออกจากท่าเรือเวลาเก้าโมง",
    "Hindi": "नौका हर सुबह नौ बजे बंदरगाह से निकलती है ",
    "Russian": "Паром отходит от причала в девять утра ",
}


@pytest.mark.parametrize(
    ("language", "tokens_per_character"),  # which counts only beyond ASCII
    [("English", 1), *product(list(SCRIPTS)[1:], [0.2, 0.6, 2])],
)
@pytest.mark.parametrize("kept", [None, 4096])
def test_ollama_a_cut_prompt_fails_and_a_whole_one_is_scored_in_any_script(
    serve, score, language, tokens_per_character, kept
):
    sentence = SCRIPTS[language]
    plain = sum(character.isascii() for character in sentence)
    tokens = plain / 4 + (len(sentence) - plain) * tokens_per_character
    sizes = (200, 1500, 3300, 3900, 5000, 20_000)  # the instructions add 350
    rows = [row(str(size), contexts=[sentence * int(size / tokens)]) for size in sizes]
    serve(ollama(tokens_per_character, kept=kept))
    finished = score(rows, "faithfulness")
    assert scores(finished, "faithfulness") == [0, 0, 0, None, None, None]
    assert "cut the prompt short" in finished.text and len(cached()) == 3


@pytest.mark.parametrize("context", [2048, 5000, 12_288])
def test_ollama_a_single_cut_prompt_is_noticed_whatever_the_contexts_size(serve, score, context):
    serve(ollama(2, context))
    passage = SCRIPTS["Chinese"] * (context // 40)
    finished = score([row("long", contexts=[passage]), row("short")], "faithfulness")
    assert scores(finished, "faithfulness") == [None, 1]


def test_ollama_a_limit_that_shows_only_later_takes_back_the_earlier_verdict(serve, score):
    serve(ollama(2, context=3333, kept=3333), "concurrency = 1")
    rows = [row(str(n), contexts=[SCRIPTS["Chinese"] * n]) for n in (80, 10, 120)]
    assert scores(score(rows, "faithfulness"), "faithfulness") == [None, 0, None]
    assert len(cached()) == 1


@pytest.mark.parametrize(
    "kept",
    [
        lambda tokens: 2048 + tokens % 2048,
        lambda tokens: 3800 - tokens * 7919 % 23,
        lambda _: 3333,
    ],
    ids=["whole blocks go", "the count wavers", "an odd limit"],
)
@pytest.mark.parametrize("size", [4500, 9000])
def test_one_cut_prompt_is_noticed_however_the_server_cuts(serve, score, kept, size):
    def script(body):
        tokens = sum(len(message["content"].encode()) for message in body["messages"]) // 3
        tokens = kept(tokens) if tokens > 4096 else tokens
        return completion(overlap_judge(body), prompt_tokens=tokens)

    serve(script)
    rows = [row(str(n), contexts=[SCRIPTS["Chinese"] * (n // 21)]) for n in (size, 2200)]
    assert scores(score(rows, "faithfulness"), "faithfulness") == [None, 0]
    assert len(cached()) == 1


def test_a_server_that_refuses_the_padded_prompt_read_the_plain_one_whole(serve, score):
    def script(body):
        if "padding" in body["messages"][0]["content"]:
            return error(400, "This model's maximum context length is 4096 tokens.")
        return completion(overlap_judge(body), prompt_tokens=4000)

    serve(script)
    rows = [row(contexts=[SCRIPTS["English"] * 400])]
    assert scores(score(rows, "faithfulness"), "faithfulness") == [0]


def test_a_long_prompt_without_a_count_is_warned_of(serve, score):
    serve(lambda body: completion(overlap_judge(body)))
    assert "counts no tokens" not in score([row()], "faithfulness").text
    assert (
        "counts no tokens" in score([row(contexts=[SCRIPTS["English"] * 400])], "faithfulness").text
    )


def test_an_efficient_tokeniser_is_tested_once_and_not_on_every_call(serve, score):
    server = serve(ollama(0.3), "concurrency = 1")
    rows = [row(str(n), contexts=[SCRIPTS["Thai"] * 100]) for n in range(10)]
    assert scores(score(rows, "faithfulness"), "faithfulness") == [0] * 10
    assert len(server.requests) == 11


def test_ollama_time_in_the_queue_of_one_slot_is_no_timeout(simulate, score):
    slot = asyncio.Lock()

    async def wait(_):
        async with slot:
            await asyncio.sleep(50)

    requests = simulate(wait, "timeout = 60")
    assert scores(score(ROWS[:16], METRIC), METRIC) == [1] * 16
    assert len(requests) == 16


def test_a_server_that_shares_one_core_among_its_calls_is_asked_fewer_at_once(simulate, score):
    requests = simulate(lambda _: asyncio.sleep(200 if len(requests) <= 16 else 1), "timeout = 60")
    assert scores(score(ROWS[:16], METRIC), METRIC) == [1] * 16


def test_ollama_a_full_queue_loses_no_case(serve, score):
    slot = threading.Lock()

    def script(body):
        if not slot.acquire(blocking=False):
            busy = "server busy, please try again.  maximum pending requests exceeded"
            return error(503, busy)
        time.sleep(0.01)
        slot.release()
        return overlap_judge(body)

    serve(script)
    assert scores(score(ROWS, METRIC), METRIC) == [1] * 30


def test_calls_that_wait_while_the_model_loads_are_not_abandoned(simulate, score):
    async def wait(_):
        await asyncio.sleep(max(100 - asyncio.get_running_loop().time(), 1))

    requests = simulate(wait, "timeout = 60")
    assert scores(score(ROWS[:16], METRIC), METRIC) == [1] * 16
    assert len(requests) == 17  # only the first call is sent again


# llama.cpp, LM Studio, vLLM and DeepSeek


def test_llama_cpp_calls_that_fill_a_shared_context_are_sent_fewer_at_once(serve, score):
    full = error(500, "Context size has been exceeded.", type="server_error", code=500)
    server = serve(lambda body: full if server.in_flight > 2 else overlap_judge(body), latency=0.01)
    assert scores(score(ROWS, METRIC), METRIC) == [1] * 30


@pytest.mark.parametrize(("opening", "expected"), [("", 1), ("Perhaps ", None)])
def test_lm_studio_a_reply_in_place_of_the_thoughts_is_read_but_a_draft_is_not(
    serve, score, opening, expected
):
    def script(body):
        response = completion("")
        thoughts = opening + json.dumps(overlap_judge(body))
        response.body["choices"][0]["message"]["reasoning_content"] = thoughts
        return response

    serve(script)
    assert scores(score(ROWS[:1], METRIC), METRIC) == [expected]


@pytest.mark.parametrize(
    ("refuses", "message"),
    [
        (
            lambda body: len(body["messages"]) > 1,
            "Conversation roles must alternate",
        ),
        (lambda body: "response_format" in body, "deepseek-reasoner does not support Json Output."),
    ],
    ids=["vLLM", "DeepSeek"],
)
def test_a_refusal_that_does_not_name_the_field_starts_the_fallback(serve, score, refuses, message):
    serve(lambda body: error(400, message) if refuses(body) else overlap_judge(body))
    assert scores(score(ROWS[:2], METRIC), METRIC) == [1, 1]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (error(429, "Rate limit exceeded: free-models-per-day."), 3),
        (error(429, "Budget has been exceeded! Current cost: 3.0, Max budget: 2.5"), 3),
        (error(400, "Model Not Exist"), 2),
    ],
    ids=["OpenRouter", "LiteLLM", "DeepSeek"],
)
def test_what_no_call_can_get_past_stops_the_run_at_once(serve, score, reply, code):
    server = serve(lambda _: reply, "concurrency = 1")
    finished = score(ROWS, METRIC)
    assert (finished.code, len(server.requests)) == (code, 1)
    assert reply.body["error"]["message"] in finished.text


# Gemini


def gemini_quota(quota_id, limit=1_000_000, delay="0.05s"):
    message = (
        "You exceeded your current quota, please check your plan and billing details."
        f" {'See the documentation of rate limits. ' * 8}\n* Quota exceeded for metric:"
        f" generate_content_paid_tier_input_token_count, limit: {limit}\nPlease retry in {delay}."
    )
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": delay}]
    fields = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return Response([{"error": fields}], 429)


def test_gemini_a_limit_per_minute_is_waited_out(serve, score):
    serve(first(1, gemini_quota("GenerateContentPaidTierInputTokensPerModelPerMinute")))
    assert scores(score(ROWS, METRIC), METRIC) == [1] * 30


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), "quota is spent"),
        (gemini_quota("GenerateRequestsPerMinute-FreeTier", limit=0), "quota is spent"),
        (gemini_quota("GenerateRequestsPerMinute", delay="500s"), "a wait of 500 s"),
    ],
)
def test_gemini_a_limit_that_waiting_will_not_lift_stops_the_run(serve, score, reply, advice):
    server = serve(lambda _: reply)
    finished = score(ROWS[:1], METRIC)
    assert (finished.code, len(server.requests)) == (3, 1)
    assert advice in finished.text and "Quota exceeded for metric" in finished.text


# OpenRouter


def provider_error(status, cause, **metadata):
    raw = json.dumps({"error": {"message": cause}})
    fields = {"code": status, "metadata": {"raw": raw, "provider_name": "Some", **metadata}}
    return error(status, "Provider returned error", **fields)


def test_openrouter_a_providers_refusal_of_schemas_starts_the_fallback(serve, score):
    refusal = provider_error(400, "response_format json_schema is not supported by this model")
    serve(lambda body: refusal if formats([body]) == ["json_schema"] else overlap_judge(body))
    assert scores(score(ROWS, METRIC), METRIC) == [1] * 30


def test_openrouter_the_providers_own_words_are_shown(serve, score):
    reply = provider_error(400, "Region is closed.", flagged_input="my credit balance and schema")
    server = serve(for_case("0", reply))
    finished = score(ROWS[:2], METRIC)
    assert scores(finished, METRIC) == [None, 1] and len(server.requests) == 2
    assert "Provider returned error: Region is closed." in " ".join(finished.err.split())
    assert "Region is closed" not in score(ROWS[:2], METRIC, "--no-text").text


def test_openrouter_an_error_inside_a_choice_is_that_error(serve, score):
    def in_choice(code, message):
        return completion("{", finish_reason="error", error={"code": code, "message": message})

    server = serve(first(2, in_choice(502, "Provider disconnected")))
    assert scores(score(ROWS[:1], METRIC), METRIC) == [1]
    assert server.requests[0] == server.requests[2]  # and is not told that its reply was unusable
    serve(lambda _: in_choice(402, "Add credits"))
    assert "quota is spent (HTTP 402: Add credits)" in score(ROWS[1:2], METRIC).text


# Azure


@pytest.mark.parametrize("path", ["", "/", "/chat/completions"])
def test_azure_a_versioned_address_keeps_its_query(serve, score, monkeypatch, path):
    monkeypatch.setenv("AZURE_KEY", KEY)
    server = serve()
    address = server.url.replace("/v1", f"/openai/deployments/d{path}?api-version=2024-10-21")
    write_settings(address, 'api_key_env = "AZURE_KEY"')
    assert scores(score(ROWS[:1], METRIC), METRIC) == [1]
    assert server.paths == ["/openai/deployments/d/chat/completions?api-version=2024-10-21"]
    assert server.headers[0]["api-key"] == KEY


# The bill: xAI, Gemini and OpenAI


@pytest.mark.parametrize(
    ("usage", "bill"),
    [
        (
            {"total_tokens": 1420, "completion_tokens_details": {"reasoning_tokens": 1000}},
            "4,000 input and 10,200 output tokens, cost 0.1060",
        ),
        ({"total_tokens": 1420}, "4,000 input and 10,200 output tokens, cost 0.1060"),
        (
            {"total_tokens": 420, "completion_tokens_details": {"reasoning_tokens": 10}},
            "4,000 input and 200 output tokens, cost 0.0060",
        ),
        (
            {"prompt_tokens_details": {"cached_tokens": 100, "cache_write_tokens": 200}},
            "4,000 input and 200 output tokens, cost 0.0071",
        ),
    ],
    ids=["xAI", "reasoning in the total alone", "OpenAI's reasoning", "OpenAI's cache"],
)
def test_the_bill_counts_reasoning_and_cache_writes(serve, score, usage, bill):
    serve(with_usage(prompt_tokens=400, completion_tokens=20, **usage), PRICE)
    assert bill in score(ROWS[:10], METRIC).text


# What can never succeed


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Request too large for gpt-x on tokens per min (TPM): Limit 30000, Requested 61337."),
        (413, "Request too large for model `x` on tokens per minute (TPM): Limit 6000."),
        (400, "This model's maximum prompt length is 131072 but the request contains 136973."),
        (400, "The input token count exceeds the maximum number of tokens allowed 131072."),
        (400, "prompt is too long: 234000 tokens > 200000 maximum"),
        (400, "request (5000 tokens) exceeds the available context size (4096 tokens)"),
        (400, "This model's maximum context length is 4096 tokens."),
    ],
    ids=["OpenAI", "Groq", "xAI", "Gemini", "Anthropic", "llama.cpp", "vLLM"],
)
def test_a_case_that_is_too_large_fails_at_once_in_the_servers_words(serve, score, status, message):
    server = serve(
        lambda body: error(status, message) if "big" in str(body) else overlap_judge(body)
    )
    finished = score([*(row(f"big{n}") for n in range(10)), row("small")], METRIC)
    assert scores(finished, METRIC) == [None] * 10 + [1] and len(server.requests) == 11
    assert "too long for the judge" in finished.text and message[:30] in finished.err


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        (error(429, "Rate limit reached. Please try again in 7m12.4s."), "432 s"),
        (error(429, "Too many tokens. Please retry after 900 seconds."), "900 s"),
        (error(429, "Later.", {"retry-after-ms": 800_000}), "800 s"),
        (error(429, "Later.", {"Retry-After": formatdate(4e9, usegmt=True)}), "s or more"),
    ],
)
def test_a_wait_is_read_wherever_the_server_gives_it(serve, score, reply, wait):
    server = serve(lambda _: reply)
    finished = score(ROWS[:1], METRIC)
    assert (finished.code, len(server.requests)) == (3, 1)
    assert wait in finished.text and reply.body["error"]["message"] in finished.text


# Anthropic


def test_anthropic_one_cases_refused_schema_changes_no_other_call(serve, score):
    def script(body):
        if formats([body]) == ["json_object"]:
            return error(400, "response_format.type: Input should be 'json_schema'")
        if formats([body]) == ["json_schema"] and "(big)" in str(body):
            return error(400, "The compiled grammar is too large. Simplify your tool schemas.")
        return overlap_judge(body)

    server = serve(script, "concurrency = 1")
    assert scores(score([row("big"), *ROWS[:2]], "faithfulness"), "faithfulness") == [1, 1, 1]
    assert formats(server.requests) == ["json_schema", "json_object", None, *["json_schema"] * 2]


def test_a_schema_that_is_not_supported_leaves_other_schemas_alone(serve, score):
    def script(body):
        if "$ref" in json.dumps(body.get("response_format")):
            return error(400, "Invalid schema: $ref is not supported")
        return overlap_judge(body)

    server = serve(script, "concurrency = 1")
    assert score(ROWS[:2], f"faithfulness,{METRIC}").code == 0
    assert formats(server.requests) == ["json_schema", *["json_object"] * 2, *["json_schema"] * 2]


def test_a_cap_that_leaves_one_case_no_room_is_kept_for_the_others(serve, score):
    def script(body):
        if "(big)" in str(body) and body.keys() & {"max_tokens", "max_completion_tokens"}:
            return error(400, "'max_tokens' or 'max_completion_tokens' exceeds the context length")
        return overlap_judge(body)

    server = serve(script, "concurrency = 1\nmax_tokens = 500")
    assert scores(score([row("big"), row("small")], METRIC), METRIC) == [1, 1]
    assert server.requests[-1]["max_tokens"] == 500


def test_refusals_learnt_in_any_order_end_in_a_request_that_passes(serve, score):
    def script(body):
        if "max_tokens" in body:
            return error(400, "max_tokens and the prompt exceed the context length")
        if "max_completion_tokens" in body:
            return error(400, "Unknown field max_completion_tokens")
        return overlap_judge(body)

    server = serve(script, "max_tokens = 500")
    assert scores(score(ROWS[:1], METRIC), METRIC) == [1] and len(server.requests) == 3


# A company's network


@pytest.fixture
def https(serve, monkeypatch):
    """A scripted judge whose certificate is in ca.pem. It drops `https.drops` handshakes."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        " -keyout key.pem -out ca.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca.pem", "key.pem")

    class Server(ScriptedServer):
        drops = 0

        def get_request(self):
            connection, address = super().get_request()
            self.drops -= 1
            if self.drops >= 0:
                connection.close()
                raise ConnectionError
            return context.wrap_socket(connection, server_side=True), address

    with Server() as server:
        write_settings(server.url.replace("http:", "https:"))
        yield server


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_companys_own_certificate_is_named_and_can_be_trusted(
    https, score, monkeypatch, variable
):
    untrusted = score(ROWS[:1], METRIC)
    assert untrusted.code == 3 and "is not trusted (self" in untrusted.text
    assert "SSL_CERT_FILE" in untrusted.text
    monkeypatch.setenv(variable, "absent.pem")
    absent = score(ROWS[:1], METRIC)
    assert absent.code == 2 and f"Correct {variable}" in absent.text
    monkeypatch.setenv(variable, str(Path("ca.pem").resolve()))
    assert scores(score(ROWS[:1], METRIC), METRIC) == [1]


def test_a_failed_handshake_before_the_first_reply_is_retried(https, score, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    https.drops = 2
    assert scores(score(ROWS, METRIC), METRIC) == [1] * 30


def test_a_firewall_that_blocks_one_case_fails_only_that_case(serve, score):
    serve(for_case("0", Response(b"<html><h1>403 Forbidden</h1></html>", 403)))
    finished = score(ROWS[:2], METRIC)
    assert scores(finished, METRIC) == [None, 1]
    assert "Failures are not cached" in finished.text


def test_a_key_in_the_address_is_masked_where_the_server_repeats_it(serve, score):
    server = serve(lambda _: error(400, f"Cannot serve {server.paths[0]}"))
    write_settings(f"{server.url}?key={KEY}")
    finished = score(ROWS[:1], METRIC)
    assert "?key=***" in finished.text and KEY not in finished.text


def test_a_proxy_is_used_and_is_named_when_it_fails(serve, score, monkeypatch):
    proxy, judge = serve(), closed_port()
    write_settings(judge)
    monkeypatch.setenv("ALL_PROXY", closed_port().replace("http", "socks5"))
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{proxy.server_port}")
    assert scores(score(ROWS[:1], METRIC), METRIC) == [1]
    assert proxy.paths == [f"{judge}/chat/completions"]

    monkeypatch.setenv("HTTP_PROXY", closed_port().replace("//", f"//me:{KEY}@"))
    finished = score(ROWS[:2], METRIC)
    assert finished.code == 3 and "through the proxy 127.0.0.1" in finished.text
    assert KEY not in finished.text


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_socks_proxy_is_no_crash_and_no_proxy_bypasses_it(serve, score, monkeypatch, scheme):
    serve()
    monkeypatch.setenv("ALL_PROXY", closed_port().replace("http", scheme))
    finished = score(ROWS[:1], METRIC)
    assert finished.code == 3 and "NO_PROXY" in finished.text
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert scores(score(ROWS[:1], METRIC), METRIC) == [1]


# Any server

FIELDS = st.sampled_from(["error", "message", "code", "raw", "param", "retryDelay", "choices"])
BODIES = st.recursive(
    st.none() | st.integers(0, 999) | st.text(max_size=9) | st.just(f"try again in 1..2s {KEY}"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(FIELDS, inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=8,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([200, 400, 401, 404, 429, 500]), BODIES)
def test_any_error_is_classified_and_never_shows_the_key(status, body):
    endpoint = Endpoint("http://127.0.0.1/v1", {}, KEY, "MY_KEY")
    failure = classify(read_error(status, json.dumps(body), endpoint), "model", endpoint)
    assert KEY not in f"{failure} {getattr(failure, 'detail', '')}"
