"""The hooks read model calls from the real clients, and change nothing for the app."""

import asyncio
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from mock_provider import REASONING

from opengrade import Opengrade
from opengrade.integrations.wire import NOT_A_MODEL_CALL
from tests.integrations.wire import sdks
from tests.integrations.wire.sdks import aiohttp, chat, openai, requests, urllib3
from tests.integrations.wire.support import invoke, run_one, spans_of, stored_bytes

pytestmark = pytest.mark.usefixtures("quiet")
PROMPT = "llm.input_messages.0.message.content"
REPLY = "llm.output_messages.0.message.content"


def client_of(endpoint, **options):
    return openai.OpenAI(
        base_url=endpoint.url, **{"api_key": "made-up", "max_retries": 0} | options
    )


def asker(endpoint, **options):
    client = client_of(endpoint, **options)
    return lambda prompt: client.chat.completions.create(**chat(prompt)).choices[0].message.content


@pytest.mark.parametrize("name", sdks.CALLS)
def test_a_call_is_recorded_once_and_its_reply_is_unchanged(og, provider, name):
    unwatched = invoke(sdks.CALLS[name], "Où est le café?")
    provider.log.clear()

    run = run_one(og, sdks.CALLS[name], "Où est le café?")

    (span,) = spans_of(og)
    assert (run.error, run.output, span.error) == (None, unwatched, None)
    assert span.attributes[PROMPT] == "Où est le café?"
    assert span.attributes[REPLY] == provider.log[0].reply
    assert span.attributes["opengrade.reasoning"] == REASONING
    assert span.attributes["llm.model_name"] == sdks.MODEL
    assert [run.context[f"{part}_tokens"] for part in ("prompt", "completion")] == [100, 20]


@pytest.mark.parametrize("name", sdks.EMBEDDERS)
def test_the_last_text_embedded_before_the_answer_is_the_query(og, provider, name):
    def task(question):
        invoke(sdks.EMBEDDERS[name], ["an earlier text", "the query"])
        answer = sdks.openai_chat(question)
        invoke(sdks.EMBEDDERS[name], [answer])
        return answer

    run = run_one(og, task)

    assert run.context["search_query"] == "the query"
    assert run.context["total_tokens"] == 120


def test_a_stream_without_usage_makes_the_total_unknown(og, provider):
    def task(question):
        chunks = openai.OpenAI().chat.completions.create(
            **chat(sdks.openai_chat(question), stream=True)
        )
        return sdks.deltas(chunks)

    assert run_one(og, task).context.keys() == {"latency_ms"}


def test_a_cost_that_only_some_calls_state_is_unknown(og, endpoint):
    stated = endpoint.completion("Yes")
    stated["usage"]["cost"] = 0.5
    replies = iter([stated, endpoint.completion("Yes")])
    endpoint.reply, ask = lambda request: next(replies), asker(endpoint)

    run = run_one(og, lambda question: ask(ask(question)))

    assert (run.context["total_tokens"], run.context.get("cost_usd")) == (1840, None)


def test_a_retried_failure_is_shown_and_is_no_uncounted_call(og, endpoint):
    busy = (429, {"error": {"message": "Slow down"}}, {"retry-after-ms": 1})
    replies = iter([busy, endpoint.completion("Yes")])
    endpoint.reply = lambda request: next(replies)

    run = run_one(og, asker(endpoint, max_retries=1))

    assert (run.output, run.context["total_tokens"]) == ("Yes", 920)
    assert [span.error for span in spans_of(og)] == ["HTTPError: 429 Slow down", None]


def post_with(name, url, timeout):
    async def with_aiohttp():
        limit = aiohttp.ClientTimeout(timeout)
        async with aiohttp.ClientSession(timeout=limit, raise_for_status=True) as session:
            await session.post(url, json=chat("Hi"))

    if name == "aiohttp":
        return asyncio.run(with_aiohttp())
    library = {"httpx": httpx, "requests": requests}[name]
    return library.post(url, json=chat("Hi"), timeout=timeout).raise_for_status()


@pytest.mark.parametrize("client", ["httpx", "requests", "aiohttp"])
@pytest.mark.parametrize("fault", ["status", "timeout"])
def test_errors_and_timeouts_are_the_clients_own(og, endpoint, client, fault):
    over = threading.Event()
    endpoint.reply = lambda request: (fault == "status" or over.wait(30)) and (400, {}, {})
    endpoint.handle_error = lambda *_: None

    def outcome(_):
        with pytest.raises(Exception) as raised:  # noqa: PT011
            post_with(client, f"{endpoint.url}/chat/completions", 30 if fault == "status" else 0.1)
        return f"{raised.type.__name__} {raised.value}"

    try:
        assert run_one(og, outcome).output == outcome("")
    finally:
        over.set()
    (span,) = spans_of(og)
    assert span.error
    assert span.attributes[PROMPT] == "Hi"


@pytest.fixture
def lockstep():
    """A server that sends each piece of a stream only once the app has had the one before."""
    received = threading.Semaphore(0)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            for word in ("One", " two", " three"):
                event = f"data: {json.dumps({'choices': [{'delta': {'content': word}}]})}\n\n"
                self.wfile.write(f"{len(event):x}\r\n{event}\r\n".encode())
                if not received.acquire(timeout=10):
                    break
            else:
                self.wfile.write(b"" if body["messages"][0]["content"] == "Break" else b"0\r\n\r\n")
            self.close_connection = True

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/chat/completions", received.release
        server.shutdown()


def stream_with(name, url, prompt, on_chunk):
    async def with_aiohttp():
        async with aiohttp.ClientSession() as session, session.post(url, json=chat(prompt)) as r:
            async for _ in r.content.iter_any():
                on_chunk()

    async def with_async_httpx():
        async with httpx.AsyncClient() as c, c.stream("POST", url, json=chat(prompt)) as reply:
            async for _ in reply.aiter_bytes():
                on_chunk()

    if name == "httpx":
        with httpx.stream("POST", url, json=chat(prompt)) as reply:
            for _ in reply.iter_bytes():
                on_chunk()
    elif name == "requests":
        for _ in requests.post(url, json=chat(prompt), stream=True).iter_content(None):
            on_chunk()
    else:
        asyncio.run(with_aiohttp() if name == "aiohttp" else with_async_httpx())
    return "Done"


@pytest.mark.parametrize("client", ["httpx", "async httpx", "requests", "aiohttp"])
@pytest.mark.parametrize("prompt", ["Go on", "Break"])
def test_no_piece_of_a_stream_is_held_back_and_a_break_is_raised(og, lockstep, client, prompt):
    url, release = lockstep

    run = run_one(og, lambda question: stream_with(client, url, question, release), prompt)

    (span,) = spans_of(og)
    assert span.attributes[REPLY] == "One two three"
    assert bool(run.error) == bool(span.error) == (prompt == "Break")


def test_half_an_emoji_loses_neither_the_call_nor_its_reply(og, endpoint):
    endpoint.reply = lambda request: endpoint.completion("Cut \ud83d")

    def task(question):
        reply = requests.post(f"{endpoint.url}/chat/completions", json=chat("Cut \ud83d"))
        return reply.json()["choices"][0]["message"]["content"]

    runs = [run_one(og, task, cache=True) for _ in range(2)]

    assert [run.context["total_tokens"] for run in runs] == [920, 920]
    assert len(endpoint.requests) == 1
    assert spans_of(og)[0].attributes[REPLY].startswith("Cut ")


def test_a_compressed_stream_is_read(og):
    event = {"choices": [{"delta": {"content": "Yes"}, "finish_reason": "stop"}]}
    packed = gzip.compress(f"data: {json.dumps(event)}\r\n\r\n".encode())
    reply = httpx.Response(
        200, headers={"content-encoding": "gzip"}, content=iter([packed[:9], packed[9:]])
    )
    client = httpx.Client(transport=httpx.MockTransport(lambda request: reply))

    run_one(og, lambda q: client.post("http://127.0.0.1/chat/completions", json=chat(q)).text)

    assert spans_of(og)[0].attributes[REPLY] == "Yes"


def test_a_client_that_is_built_on_another_counts_once(og, endpoint):
    def through_requests(request):
        reply = requests.post(str(request.url), data=request.content, timeout=30)
        return httpx.Response(200, json=reply.json())

    endpoint.reply = lambda request: endpoint.completion("Yes")
    client = httpx.Client(transport=httpx.MockTransport(through_requests))

    run = run_one(og, lambda q: client.post(f"{endpoint.url}/chat/completions", json=chat(q)).text)

    assert (len(spans_of(og)), run.context["total_tokens"]) == (1, 920)


@pytest.mark.parametrize("is_around", [True, False], ids=["around", "after"])
def test_a_span_by_hand_of_the_same_call_counts_once_and_gives_its_cost(og, provider, is_around):
    stated = {"llm.token_count.prompt": 100, "llm.token_count.completion": 20, "llm.cost": 0.5}

    def task(question):
        answer = None if is_around else sdks.openai_chat(question)
        with og.span("model", kind="LLM", input=question, attributes=stated) as span:
            span.set_output(answer := answer or sdks.openai_chat(question))
        return answer

    run = run_one(og, task)

    assert (run.context["total_tokens"], run.context["cost_usd"]) == (120, 0.5)


def test_other_traffic_is_not_read(og, endpoint, home):
    endpoint.reply = lambda request: endpoint.completion("Private reply")

    def task(question):
        for post in (httpx.post, requests.post):
            post(f"{endpoint.url}/orders", json=chat("Private order"))
            post(f"{endpoint.url}/api/chat", json={"messages": ["Private: names no model"]})
            post(f"{endpoint.url}/v1/messages/count_tokens", json=chat("Private count"))
            post(f"{endpoint.url}/v1/embeddings", data={"input": "Private form"})
        url = f"{endpoint.url}/chat/completions"
        with httpx.Client() as client:
            client.post(url, json=chat("Private: marked"), extensions=NOT_A_MODEL_CALL)
        return "Done"

    assert run_one(og, task).error is None
    assert len(endpoint.requests) == 9
    assert len(og.traces(limit=1)[0].spans) == 1


def test_no_header_or_query_is_kept(og, endpoint, home):
    endpoint.reply = lambda request: (200, endpoint.completion("Yes"), {"x-trace": "marked-reply"})
    extra = {"default_headers": {"x-own": "marked-header"}, "default_query": {"k": "marked-query"}}

    run_one(og, asker(endpoint, api_key="marked-key", **extra), cache=True)

    assert "marked" not in repr(spans_of(og)[0].attributes)
    assert b"marked" not in stored_bytes(home)


def test_capture_content_false_keeps_counts_and_no_text(provider, home):
    tools = [
        {"type": "function", "function": {"name": "f", "description": "Marked", "parameters": {}}}
    ]

    def task(question):
        sdks.openai_embeddings([question])
        openai.OpenAI().chat.completions.create(**chat(question, tools=tools, user="Marked"))
        return sdks.anthropic_stream(question)

    with Opengrade(capture_content=False) as og:
        run = run_one(og, task, "Marked words")
        og.flush()
        kept = repr([span.attributes for span in og.traces(limit=1)[0].spans])

    assert run.context["completion_tokens"] == 40
    assert "llm.token_count.completion" in kept
    assert not any(text in kept for text in ("Marked", "settle", REASONING))


def test_the_calls_of_a_judge_or_a_metric_are_not_the_apps(endpoint, provider):
    def own_metric(run):
        return bool(sdks.openai_chat(run.output))

    with Opengrade(judge=endpoint.judge()) as og:
        og.instrument()
        try:
            task, metrics = (
                (lambda item: sdks.openai_chat(item.input)),
                ["answer_relevance", own_metric],
            )
            result = og.evaluate(dataset=[{"input": "Why?"}], task=task, metrics=metrics)
        finally:
            og.uninstrument()
        assert (len(endpoint.requests), len(provider.log)) == (1, 2)
        assert result.items[0].context["total_tokens"] == 120
        assert (len(spans_of(og)), len(og.traces())) == (1, 1)


def test_a_call_from_outside_the_item_is_not_read(og, provider):
    def task(question):
        elsewhere = threading.Thread(target=sdks.openai_chat, args=("Somebody else's",))
        elsewhere.start()
        elsewhere.join()
        return "Done"

    run_one(og, task)

    assert (len(provider.log), spans_of(og)) == (1, [])


def test_instrument_gives_a_whole_trace_of_a_traced_function(og, provider):
    @og.trace
    def ask(question):
        sdks.openai_embeddings([question])
        return sdks.openai_stream(question)

    ask("Before")
    og.instrument()
    sdks.openai_embeddings(["Building an index is no trace."])
    ask("Why?")
    og.uninstrument()
    ask("After")
    og.flush()

    assert [len(trace.spans) for trace in og.traces()] == [1, 3, 1]
    root, *inside = sorted(og.traces()[1].spans, key=lambda span: span.start_ns)
    assert [(span.name, span.parent_id) for span in inside] == [
        ("small", root.span_id),
        (sdks.MODEL, root.span_id),
    ]


def test_the_hooks_come_off(og):
    import httpx2

    owners = [httpx.Client, httpx.AsyncClient, httpx2.Client, httpx2.AsyncClient]
    owners += [urllib3.HTTPConnectionPool, urllib3.HTTPResponse]
    owners += [aiohttp.ClientSession, aiohttp.StreamReader]
    before = [dict(vars(owner)) for owner in owners]

    def changed():
        pairs = zip(owners, before, strict=True)
        return [any(vars(owner)[name] is not was[name] for name in was) for owner, was in pairs]

    assert run_one(og, lambda question: str(all(changed()))).output == "True"
    assert not any(changed())
    og.instrument()
    og.instrument()
    run_one(og, str)
    assert all(changed())
    og.uninstrument()
    assert not any(changed())


def test_a_client_that_is_imported_later_is_hooked_and_none_is_imported_for_it(python, provider):
    code = """
import os, sys, opengrade
from opengrade.integrations.wire import WireInstrumentor

WireInstrumentor().instrument()
assert not {"aiohttp", "httpx2", "urllib3"} & sys.modules.keys()
import requests
requests.post(os.environ["OLLAMA_HOST"] + "/api/generate", json={"model": "m", "prompt": "Hi"})
opengrade.flush()
print([span.name for span in opengrade.traces()[0].spans])
"""
    done = python("-c", code)

    assert done.stdout == "['m']\n", done.stderr
