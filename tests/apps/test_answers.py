"""The answer is read from whatever an app returns."""

from collections import namedtuple
from dataclasses import dataclass

import numpy
import pytest
from langchain_core.language_models import FakeMessagesListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

import opengrade
from opengrade.models.answers import answer_text

REPLY = "It is in Paris, on the Seine."
NOTE = "Lyon is the third largest city of France."
HITS = [{"id": "fr", "text": NOTE}]
ASKED = [{"role": "user", "content": "Where?"}]


@pytest.fixture
def score(og):
    def score(metric, answer, *, gold):
        rows = [{"input": "What is it?", "expected_output": gold}]
        return og.evaluate(dataset=rows, task=lambda item: answer, metrics=[metric]).metrics[metric]

    return score


@pytest.fixture
def read(og):
    """The answer in the stored output of an app, which is what metrics read."""

    def read(task):
        rows = [{"input": "Where?", "expected_output": "x"}]
        [run] = og.runtime.store.get_runs(og.evaluate(dataset=rows, task=task, metrics=[]).id)
        assert run.error is None
        return answer_text(run.output)

    return read


def test_the_text_of_an_openai_responses_reply_is_the_answer(score):
    text = {"type": "output_text", "text": "Paris", "annotations": []}
    message = {"type": "message", "role": "assistant", "content": [text]}
    reply = {"object": "response", "output": [{"type": "reasoning", "summary": []}, message]}
    assert score("contains", reply, gold="Paris") == 1


def test_a_stream_of_chat_completion_chunks_is_joined_into_the_answer(score):
    stream = (
        {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": part}}]}
        for part in ["Pa", "ris"]
    )
    assert score("exact_match", stream, gold="Paris") == 1


def test_the_text_of_a_tool_in_an_agents_streamed_states_is_no_part_of_the_answer(score):
    create_agent = pytest.importorskip("langchain.agents").create_agent

    class Model(FakeMessagesListChatModel):
        def bind_tools(self, tools, **options):
            return self

    def search(query: str) -> str:
        """Search the help pages."""
        return "Refunds take 30 days."

    call = AIMessage("", tool_calls=[{"name": "search", "args": {"query": "refund"}, "id": "1"}])
    agent = create_agent(Model(responses=[call, AIMessage("No idea.")]), [search])
    states = agent.stream({"messages": [("user", "How long?")]}, stream_mode="values")
    assert score("contains", states, gold="30 days") in (0, None)


def test_a_guess_inside_think_tags_is_no_part_of_the_answer(score):
    answer = "<think>Lyon, perhaps? No.</think>\n\nIt is in Paris."
    assert score("contains", answer, gold="Lyon") == 0


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Lyon?</think>\nParis", "Paris"),
        ("<think>Lyon, or", ""),
        ("Pa<think>Lyon?</think>ris", "Paris"),
        ("Write <think> first.", "Write <think> first."),
    ],
)
def test_reasoning_is_removed_however_its_tags_are_left(read, text, answer):
    assert read(lambda question: text) == answer


@opengrade.trace(kind="LLM")
def model(prompt, reply=REPLY):
    return reply


@dataclass(slots=True)
class Own:
    said: str
    hits: list


def tokens(text):
    return (text[start : start + 4] for start in range(0, len(text), 4))


async def async_tokens(text):
    for token in tokens(text):
        yield token


SHAPES = {
    "pair": lambda reply: (reply, HITS),
    "sources first": lambda reply: (HITS, reply),
    "two texts": lambda reply: (NOTE, reply),
    "named tuple": lambda reply: namedtuple("Result", "notes said")(NOTE, reply),
    "own class": lambda reply: Own(reply, HITS),
    "any key": lambda reply: {"frage": "Where?", "antwort": reply, "treffer": HITS},
    "beside a status": lambda reply: {"result": "ok", "message": "All went well", "x": reply},
    "beside a document": lambda reply: {"output": NOTE, "x": reply},
    "beside hits": lambda reply: {"result": HITS, "x": reply},
    "typed": lambda reply: {"type": "agent", "message": "ok", "answer": reply},
    "nested": lambda reply: {"llm": {"replies": [reply]}, "retriever": {"documents": HITS}},
    "stream and sources": lambda reply: (tokens(reply), HITS),
    "async stream in a dict": lambda reply: {"stream": async_tokens(reply), "sources": HITS},
    "bytes": lambda reply: (token.encode() for token in tokens(reply)),
    "growing text": lambda reply: (reply[:end] for end in range(5, len(reply) + 9, 9)),
    "hits, then tokens": lambda reply: iter([HITS, *tokens(reply)]),
    "own events": lambda reply: iter([{"text": "Wait"}, *({"x": t} for t in tokens(reply))]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_models_reply_settles_which_part_is_the_answer(read, shape):
    assert read(lambda question: SHAPES[shape](model(NOTE))) == REPLY


@pytest.mark.parametrize("key", ["notes", "content", "output"])
def test_a_document_that_the_reply_was_copied_from_is_not_the_answer(read, key):
    note = f"{NOTE} {REPLY}"
    assert read(lambda question: {"said": model(note), key: note}) == REPLY
    assert read(lambda question: (model(note), note)) == REPLY


def test_the_reply_settles_the_answer_of_a_trace_too(og):
    with og.activate():
        opengrade.trace(lambda question: {"notes": NOTE, "said": model(NOTE)})("Where?")
    og.flush()
    assert [trace.answer for trace in og.traces()] == [REPLY]


def test_a_refusal_under_an_answers_name_stands_beside_a_draft_or_a_route(read):
    assert read(lambda question: {"answer": "I can't say.", "x": model(NOTE)}) == "I can't say."
    assert read(lambda question: {"response": "No", "route": model("?", "other")}) == "No"


@pytest.mark.parametrize("key", ["result", "response"])
@pytest.mark.parametrize("sentence", ["Found 3 documents", "I can't say."])
def test_a_sentence_beside_a_reply_has_no_score_until_the_answer_is_named(og, key, sentence):
    def ask(question):
        return {key: sentence, "x": model(NOTE)}

    def score(task):
        rows = [{"input": "Where?", "expected_output": "Paris"}]
        return og.evaluate(dataset=rows, task=task, metrics=["contains"])

    unclear = score(ask)
    assert unclear.metrics["contains"] is None
    assert "output=" in str(unclear.summary())
    assert score(opengrade.adapt(ask, output="x")).metrics["contains"] == 1


def test_a_reply_that_code_tidied_is_read_under_its_name(read):
    tidied = "It is in Paris [1], on the Seine."
    assert read(lambda question: {"result": tidied, "raw": model(NOTE)}) == tidied


@pytest.mark.parametrize("output", [{"a": "Paris", "b": "Rome"}, {"result": HITS}, [HITS, HITS]])
def test_what_cannot_be_read_has_no_score(score, output):
    assert score("contains", output, gold="Lyon") is None


def test_a_users_metric_still_gets_the_apps_own_object(og):
    def hits(item, output):
        return len(output.hits)

    result = og.evaluate(
        dataset=[{"input": "Where?"}],
        task=lambda question: Own(model(NOTE), HITS),
        metrics=[hits],
    )
    assert list(result.metrics.values()) == [1]


def graph():
    def say(text):
        return GenericFakeChatModel(messages=iter([text])).invoke(NOTE)

    builder = StateGraph(MessagesState)
    builder.add_node("plan", lambda state: {"messages": [say("First I will look for it.")]})
    builder.add_node("write", lambda state: {"messages": [say(REPLY).content]})
    builder.add_node("grade", lambda state: say("yes") and None)
    builder.add_edge(START, "plan").add_edge("plan", "write").add_edge("write", "grade")
    return builder.compile()


def test_a_bare_string_added_to_the_messages_is_the_answer(read):
    assert read(graph()) == REPLY
    assert read(lambda question: graph().invoke({"messages": ASKED})) == REPLY


@pytest.mark.parametrize("mode", ["values", "updates", "messages", ["updates", "messages"]])
@pytest.mark.parametrize("method", ["stream", "astream"])
def test_a_graphs_stream_gives_its_last_answer(read, method, mode):
    stream = getattr(graph(), method)
    assert read(lambda question: stream({"messages": ASKED}, stream_mode=mode)) == REPLY


def openai_chat(stream):
    create = pytest.importorskip("openai").OpenAI().chat.completions.create
    return create(model="qwen-thinking", messages=ASKED, stream=stream)


def openai_responses(stream):
    create = pytest.importorskip("openai").AsyncOpenAI().responses.create
    return create(model="o-thinking", input=ASKED, stream=stream)


def anthropic(stream):
    create = pytest.importorskip("anthropic").Anthropic().messages.create
    return create(model="claude-thinking", max_tokens=99, messages=ASKED, stream=stream)


def gemini(stream, clients=[]):  # noqa: B006  # A client that is collected closes its stream.
    clients.append(pytest.importorskip("google.genai").Client())
    create = getattr(clients[-1].models, "generate_content" + "_stream" * stream)
    return create(model="gemini-thinking", contents="Where?")


def ollama(stream):
    return pytest.importorskip("ollama").Client().chat("qwen-thinking", ASKED, stream=stream)


def bedrock(stream):
    client = pytest.importorskip("boto3").client("bedrock-runtime")
    messages = [{"role": "user", "content": [{"text": "Where?"}]}]
    return getattr(client, "converse" + "_stream" * stream)(modelId="a-thinking", messages=messages)


@pytest.mark.parametrize("is_seen", [True, False])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "call", [openai_chat, openai_responses, anthropic, gemini, ollama, bedrock]
)
def test_a_providers_reply_or_stream_gives_its_text(read, provider, call, stream, is_seen):
    made_earlier = None if is_seen else call(stream)
    assert read(lambda question: made_earlier or call(stream)) == provider.log[-1].reply


@opengrade.trace(kind="RETRIEVER")
def search(question):
    return HITS


@pytest.mark.parametrize("shape", [lambda *parts: parts, lambda a, b: {"a": a, "b": b}])
@pytest.mark.parametrize(("second_prompt", "answer"), [("Where?", REPLY), (REPLY, None)])
def test_of_two_unnamed_replies_only_one_from_the_documents_is_the_answer(
    read, shape, second_prompt, answer
):
    def ask(question):
        search(question)
        return shape(model(NOTE), model(second_prompt, "Would you like to know more?"))

    assert read(ask) == answer


def test_a_status_is_not_the_answer_beside_a_brief_reply_from_the_documents(read):
    def ask(question):
        return {"result": f"Found {len(search(question))} documents", "x": model(NOTE, "Paris")}

    assert read(ask) is None


@pytest.mark.parametrize("key", ["output", "result", "response"])
@pytest.mark.parametrize("status", ["ok", "Query processed"])
def test_a_status_is_not_the_answer_beside_a_brief_reply_with_no_search_seen(read, key, status):
    assert read(lambda question: {key: status, "x": model(NOTE, "Paris")}) is None


def test_a_fixed_text_is_the_answer_beside_a_graders_verdict(read):
    def ask(question):
        search(question)
        return {"result": "I found nothing.", "docs_relevant": model(NOTE, "no")}

    assert read(ask) == "I found nothing."


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ({"message": "Query processed", "data": {"answer": "Paris"}}, "Paris"),
        ({"message": "Query processed", "data": {"text": "Paris"}}, "Paris"),
        ({"result": "success", "payload": {"answer": "Paris"}}, "Paris"),
        ({"message": "Query processed", "data": "Paris"}, None),
        ({"message": "Paris", "data": {"sources": HITS}}, "Paris"),
        ({"text": "Paris", "data": {"summary": "Query processed"}}, "Paris"),
        ({"result": "Paris", "data": "Where?"}, "Paris"),
        ({"message": "Paris", "data": HITS}, "Paris"),
        ({"response": "Paris", "data": {"message": "Query processed"}}, "Paris"),
    ],
)
def test_an_envelopes_status_is_not_the_answer(read, output, answer):
    assert read(lambda question: output) == answer


def test_an_array_beside_the_answer_is_passed_over():
    assert answer_text({"result": "Paris", "data": numpy.arange(3)}) == "Paris"
