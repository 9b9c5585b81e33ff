"""What is read of each provider's format: tool calls and results, tokens, and stated costs."""

import json

import httpx
import pytest

from opengrade.tracing.record import current_step

pytestmark = pytest.mark.usefixtures("quiet")
ASKED = {"role": "user", "content": "Where is order 7?"}


@pytest.fixture
def read(og):
    """Posts a body that is answered with a reply, or with a stream's events. Gives the call."""

    def read(url, body, reply):
        if isinstance(reply, list):
            response = httpx.Response(
                200, text="".join(f"data: {json.dumps(e)}\n\n" for e in reply)
            )
        else:
            response = httpx.Response(200, json=reply)
        calls = []

        def task(item):
            with httpx.Client(transport=httpx.MockTransport(lambda _: response)) as client:
                client.post(url if "://" in url else f"http://127.0.0.1{url}", json=body)
            calls.extend(step.call for step in current_step.get().record.steps if step.call)

        og.evaluate(dataset=[{"input": "Hi"}], task=task, metrics=[], raise_on_error=True)
        (call,) = calls
        return call

    return read


def tokens(call):
    parts = ("prompt", "cache_read", "cache_write", "completion", "reasoning")
    return tuple(getattr(call, f"{part}_tokens") for part in parts)


def openai_call(id_, arguments):
    return {"id": id_, "type": "function", "function": {"name": "order", "arguments": arguments}}


def openai_piece(index, arguments, **opening):
    piece = {"index": index, "function": {"arguments": arguments}}
    return {"choices": [{"delta": {"tool_calls": [piece | opening]}}]}


TOOL_ROUNDS = {
    "openai": (
        "/v1/chat/completions",
        {
            "messages": [
                ASKED,
                {
                    "role": "assistant",
                    "content": None,
                    "tool_calls": [openai_call("a", '{"n": 7}')],
                },
                {
                    "role": "tool",
                    "tool_call_id": "a",
                    "content": [{"type": "text", "text": "Lost"}],
                },
            ]
        },
        [
            openai_piece(0, "", **openai_call("b", "")),
            openai_piece(0, '{"n"'),
            openai_piece(0, ": 8}"),
        ],
    ),
    "responses": (
        "/v1/responses",
        {
            "input": [
                ASKED,
                {"type": "reasoning", "summary": []},
                {"type": "function_call", "call_id": "a", "name": "order", "arguments": '{"n": 7}'},
                {"type": "function_call_output", "call_id": "a", "output": "Lost"},
            ]
        },
        {
            "output": [
                {"type": "function_call", "call_id": "b", "name": "order", "arguments": '{"n":8}'}
            ]
        },
    ),
    "anthropic": (
        "/v1/messages",
        {
            "messages": [
                ASKED,
                {
                    "role": "assistant",
                    "content": [
                        {"type": "tool_use", "id": "a", "name": "order", "input": {"n": 7}}
                    ],
                },
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Lost"}],
                },
            ]
        },
        [
            {
                "index": 0,
                "content_block": {"type": "tool_use", "id": "b", "name": "order", "input": {}},
            },
            {"index": 0, "delta": {"type": "input_json_delta", "partial_json": '{"n"'}},
            {"index": 0, "delta": {"type": "input_json_delta", "partial_json": ": 8}"}},
        ],
    ),
    "gemini": (
        "/v1beta/models/m:generateContent",
        {
            "contents": [
                {"role": "user", "parts": [{"text": ASKED["content"]}]},
                {
                    "role": "model",
                    "parts": [{"functionCall": {"id": "a", "name": "order", "args": {"n": 7}}}],
                },
                {
                    "role": "user",
                    "parts": [{"functionResponse": {"id": "a", "response": {"is": "Lost"}}}],
                },
            ]
        },
        {
            "candidates": [
                {
                    "content": {
                        "parts": [{"functionCall": {"id": "b", "name": "order", "args": {"n": 8}}}]
                    }
                }
            ]
        },
    ),
    "ollama": (
        "/api/chat",
        {
            "messages": [
                ASKED,
                {"role": "assistant", "tool_calls": [openai_call("a", {"n": 7})]},
                {"role": "tool", "tool_call_id": "a", "content": "Lost"},
            ]
        },
        {"message": {"content": "", "tool_calls": [openai_call("b", {"n": 8})]}, "done": True},
    ),
    "bedrock": (
        "/model/m/converse",
        {
            "messages": [
                {"role": "user", "content": [{"text": ASKED["content"]}]},
                {
                    "role": "assistant",
                    "content": [
                        {"toolUse": {"toolUseId": "a", "name": "order", "input": {"n": 7}}}
                    ],
                },
                {
                    "role": "user",
                    "content": [
                        {"toolResult": {"toolUseId": "a", "content": [{"json": ["Lost"]}]}}
                    ],
                },
            ]
        },
        [
            {"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "b", "name": "order"}}},
            {"contentBlockIndex": 0, "delta": {"toolUse": {"input": '{"n"'}}},
            {"contentBlockIndex": 0, "delta": {"toolUse": {"input": ": 8}"}}},
        ],
    ),
}


@pytest.mark.parametrize("name", TOOL_ROUNDS)
def test_tool_calls_and_results_are_read_whole(read, name):
    path, body, reply = TOOL_ROUNDS[name]

    call = read(path, body | {"model": "m"}, reply)

    asked, made, result = call.messages
    assert (asked.role, asked.content) == ("user", "Where is order 7?")
    assert (made.role, made.tool_calls, made.tool_call_ids) == (
        "assistant",
        [("order", {"n": 7})],
        ["a"],
    )
    assert (result.role, result.tool_call_id, "Lost" in result.content) == ("tool", "a", True)
    assert (call.reply.tool_calls, call.reply.tool_call_ids) == ([("order", {"n": 8})], ["b"])


USAGES = {
    "openai": {
        "usage": {
            "prompt_tokens": 100,
            "completion_tokens": 50,
            "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
            "completion_tokens_details": {"reasoning_tokens": 40},
        }
    },
    "responses": {
        "usage": {
            "input_tokens": 100,
            "output_tokens": 50,
            "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
            "output_tokens_details": {"reasoning_tokens": 40},
        }
    },
    "anthropic": {
        "type": "message",
        "usage": {
            "input_tokens": 10,
            "cache_read_input_tokens": 60,
            "cache_creation_input_tokens": 30,
            "output_tokens": 50,
        },
    },
    "gemini": {
        "candidates": [{"finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 60,
            "candidatesTokenCount": 10,
            "thoughtsTokenCount": 40,
        },
    },
    "bedrock": {
        "usage": {
            "inputTokens": 10,
            "cacheReadInputTokens": 60,
            "cacheWriteInputTokens": 30,
            "outputTokens": 50,
        }
    },
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai", (100, 60, 30, 50, 40)),
        ("responses", (100, 60, 30, 50, 40)),
        ("anthropic", (100, 60, 30, 50, None)),
        ("gemini", (100, 60, None, 50, 40)),
        ("bedrock", (100, 60, 30, 50, None)),
    ],
)
def test_cached_and_reasoning_tokens_are_part_of_their_totals(read, name, expected):
    path, body, _ = TOOL_ROUNDS[name]

    assert tokens(read(path, body | {"model": "m"}, USAGES[name])) == expected


@pytest.mark.parametrize(
    ("name", "opening"),
    [
        ("anthropic", {"type": "message_start", "message": {"usage": {"output_tokens": 1}}}),
        ("gemini", {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 1}}),
    ],
)
def test_the_count_so_far_of_a_stream_that_was_cut_is_no_count(read, name, opening):
    path, body, _ = TOOL_ROUNDS[name]

    assert read(path, body, [opening]).completion_tokens is None


@pytest.mark.parametrize(
    "usage",
    [
        {"cost": 0.25},
        {"cost": {"total_cost": 0.25}},
        {"estimated_cost": 0.25},
        {"cost_in_usd_ticks": 2_500_000_000},
    ],
)
def test_a_stated_cost_is_read(read, usage):
    assert read("/chat/completions", {"messages": [ASKED]}, {"usage": usage}).cost_usd == 0.25


@pytest.mark.parametrize(
    ("url", "provider", "model"),
    [
        ("https://api.openai.com/v1/chat/completions", "openai", None),
        (
            "https://a.openai.azure.com/openai/deployments/mine/chat/completions?api-version=1",
            "azure",
            "mine",
        ),
        ("https://bedrock-runtime.eu.amazonaws.com/model/a.nova%3A0/converse", "aws", "a.nova:0"),
        ("https://x.googleapis.com/v1/publishers/anthropic/models/c@1:rawPredict", "google", "c@1"),
        ("http://gateway.test/v1/chat/completions", "gateway.test", None),
    ],
)
def test_the_url_names_the_provider_and_may_name_the_model(read, url, provider, model):
    call = read(url, {"messages": [ASKED]}, {})  # The transport is a stand-in: nothing is sent.

    assert (call.provider, call.model) == (provider, model)


def test_documents_that_are_passed_as_blocks_are_in_the_prompt_and_images_are_not(read):
    blocks = [
        {"type": "document", "source": {"type": "text", "data": "First."}},
        {"type": "document", "source": {"type": "base64", "data": "UERG"}},
        {"type": "image", "source": {"type": "base64", "data": "UE5H"}},
        {
            "type": "search_result",
            "source": "a.md",
            "content": [{"type": "text", "text": "Second."}],
        },
    ]

    call = read("/v1/messages", {"messages": [{"role": "user", "content": blocks}]}, {})

    assert [message.content for message in call.messages] == ["First.\nSecond."]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            "/models/m:generateContent",
            {"contents": [{"parts": [{"text": "Hi"}]}], "cachedContent": "c"},
        ),
        ("/responses", {"model": "m", "input": "Hi", "tools": [{"type": "file_search"}]}),
        ("/responses", {"model": "m", "input": "Hi", "prompt": {"id": "stored"}}),
        ("/completions", {"model": "m", "prompt": [1, 2, 3]}),
    ],
)
def test_a_prompt_that_the_provider_adds_to_is_not_taken_as_whole(read, path, body):
    assert not read(path, body, {}).prompt_is_known


def test_a_response_that_goes_on_from_an_earlier_one_has_its_prompt_too(og, endpoint):
    def reply(request):
        said = [{"type": "message", "content": [{"text": f"Reply {len(endpoint.requests)}"}]}]
        return {"id": f"r{len(endpoint.requests)}", "output": said}

    def task(item):
        url = f"{endpoint.url}/responses"
        httpx.post(url, json={"model": "m", "instructions": "Old rules", "input": "Notes"})
        httpx.post(url, json={"model": "m", "input": "More", "previous_response_id": "r1"})
        return [message.content for message in current_step.get().record.steps[-1].call.messages]

    endpoint.reply = reply

    (run,) = og.evaluate(dataset=[{"input": "Hi"}], task=task, metrics=[]).items
    assert run.output == ["Notes", "Reply 1", "More"]
