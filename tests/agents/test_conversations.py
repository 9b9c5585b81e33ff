"""Running `turns`: the history, the app's own memory, crashes, and where a chat goes wrong."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import opengrade
from tests.agents import chat_apps
from tests.agents.chat_apps import CONVERSATIONS, counting

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
BUILDERS = [chat_apps.plain_loop, chat_apps.langchain_chain, chat_apps.llama_index_engine]


def chats(*conversations):
    return [{"turns": [{"input": text} for text in turns.split()]} for turns in conversations]


def outputs(result):
    return [run.output for run in result.items]


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("build", BUILDERS)
def test_a_sound_chat_remembers_its_own_turns(og, endpoint, build, concurrency):
    chat_apps.serve_model(endpoint)
    app = build(endpoint.url, None)
    options = {"metrics": ["hit@1"], "repeats": 2, "max_concurrency": concurrency}
    result = og.evaluate(dataset=CONVERSATIONS, task=app, **options)
    assert [run.diagnosis for run in result.items] == ["ok"] * 12


@pytest.mark.parametrize("fault", ["forgets", "shared", "deaf"])
@pytest.mark.parametrize("build", BUILDERS)
def test_a_planted_fault_lowers_the_follow_ups_and_is_a_bad_rewrite(og, endpoint, build, fault):
    chat_apps.serve_model(endpoint)
    result = og.evaluate(dataset=CONVERSATIONS, task=build(endpoint.url, fault), metrics=["hit@1"])
    first = "ok" if fault == "shared" else "bad_rewrite"  # nobody spoke before the first user
    expected = ["ok", first, "ok", "bad_rewrite", "ok", "bad_rewrite"]
    assert [run.diagnosis for run in result.items] == expected
    by_turn = result.summary().partition("By turn")[2].split()
    assert by_turn[6:9] == ["hit@1", "1.000", "0.333" if fault == "shared" else "0.000"]


def test_a_good_query_that_finds_nothing_is_not_a_bad_rewrite(og, endpoint):
    chat_apps.serve_model(endpoint)
    first, second = CONVERSATIONS[0]["turns"]
    rows = [{"turns": [first, second | {"expected_doc_ids": ["elsewhere"]}]}]
    result = og.evaluate(dataset=rows, task=chat_apps.plain_loop(endpoint.url, None))
    assert result.items[1].diagnosis == "not_retrieved"


def test_the_rewrite_judge_can_tell_a_bad_rewrite(endpoint):
    endpoint.reply = lambda request: endpoint.completion('{"reason": "Unresolved.", "score": 2}')
    rows = [{"turns": ["Kettles?", {"input": "Its warranty?", "expected_doc_ids": ["a"]}]}]

    def ask(question, history):
        opengrade.set_search_query(question)
        opengrade.set_retrieval_documents([{"id": "b", "text": "Other."}])
        return "Kettles boil."

    og = opengrade.Opengrade(judge=endpoint.judge())
    result = og.evaluate(dataset=rows, task=ask, metrics=["hit@1", "query_rewrite_faithfulness"])
    assert result.items[1].diagnosis == "bad_rewrite"
    assert "Kettles boil." in str(endpoint.requests)


async def acounting(question, history):
    return counting(question, history)


@pytest.mark.parametrize("task", [counting, acounting])
@pytest.mark.parametrize("options", [{}, {"max_concurrency": 4}, {"item_timeout": 30}])
def test_the_apps_own_answers_are_the_history(og, task, options):
    rows = [*chats("a b c", "d e"), {"input": "f"}]
    result = og.evaluate(dataset=rows, task=task, metrics=[], **options)
    assert outputs(result) == ["a()", "b(a,a())", "c(a,a(),b,b(a,a()))", "d()", "e(d,d())", "f()"]


@pytest.mark.parametrize("task", ["counting", "dying"])
def test_a_worker_process_gets_whole_conversations(og, monkeypatch, task):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    rows = chats("crash z", *(f"a{n} b" for n in range(12)))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        result = og.evaluate(dataset=rows, task=f"tests.agents.chat_apps:{task}", executor=pool)
    assert outputs(result)[3::2] == [f"b(a{n},a{n}())" for n in range(12)]
    assert result.items[1].error.startswith("NotRun")


def test_after_a_crash_later_turns_fail_and_resume_starts_that_conversation_again(og):
    asked, broken = [], {"b"}

    def ask(question, history):
        asked.append(question)
        return counting("crash" if question in broken else question, history)

    options = {"dataset": chats("a b c", "d"), "task": ask, "name": "chat"}
    options["metrics"] = [{"kind": "regex", "config": {"pattern": "."}}]
    runs = og.evaluate(**options).items
    assert [run.scores["regex"] for run in runs] == [1, 0, 0, 1]
    assert (asked, runs[2].error[:6]) == (["a", "b", "d"], "NotRun")
    broken.clear()
    assert outputs(og.evaluate(**options, resume=True))[2] == "c(a,a(),b,b(a,a()))"
    assert asked[3:] == ["a", "b", "c"]


def test_metrics_see_the_history_also_on_re_scoring(og):
    def n_messages(sample):
        return len(sample.input["history"])

    og.evaluate(dataset=chats("a b"), task=counting, metrics=[], name="chat")
    og.evaluate_experiment("chat", scoring_metrics=[n_messages])
    assert [run.scores["n_messages"] for run in og.get_experiment("chat").items] == [0, 2]


def test_an_earlier_answer_in_the_prompt_is_no_evidence(og):
    fake = pytest.importorskip("langchain_core.language_models").FakeListChatModel
    fact = "The kettle has a warranty of two years from the day that it was delivered."

    def ask(question, history):
        return fake(responses=[fact]).invoke(f"{history or fact}\n{question}").content

    rows = [{"turns": [{"input": q, "expected_doc_ids": ["k"]} for q in ("How long?", "Sure?")]}]
    metrics = ["hit@1", "context_overlap"]
    runs = og.evaluate(dataset=rows, task=ask, corpus={"k": fact}, metrics=metrics).items
    assert [list(run.scores.values()) for run in runs] == [[1, 1], [0, 0]]


def test_a_checkpointer_remembers_the_conversation_and_the_users_is_spared(og):
    graphs = pytest.importorskip("langgraph.graph")
    from langgraph.checkpoint.memory import MemorySaver

    def answer(state):
        return {"messages": [("ai", "+".join(m.content for m in state["messages"][::2]))]}

    graph, saver = graphs.StateGraph(graphs.MessagesState), MemorySaver()
    graph.add_node("answer", answer)
    graph.set_entry_point("answer")
    config = {"configurable": {"thread_id": "fixed"}}
    app = opengrade.adapt(graph.compile(checkpointer=saver), config=config)
    rows = [*chats("a b c", "d e"), {"history": [("user", "x"), ("ai", "y")], "turns": ["f", "g"]}]
    result = og.evaluate(dataset=rows, task=app, metrics=[], max_concurrency=2)
    assert outputs(result) == ["a", "a+b", "a+b+c", "d", "d+e", "x+f", "x+f+g"]
    assert not saver.storage


def test_a_legacy_chains_memory_keeps_its_window(og):
    chains = pytest.importorskip("langchain_classic.chains")
    from langchain_classic.memory import ConversationBufferWindowMemory
    from langchain_core.language_models import FakeListLLM

    class Echo(FakeListLLM):
        def _call(self, prompt, *args, **kwargs):
            return "+".join(line[7:] for line in prompt.splitlines() if line.startswith("Human"))

    memory = ConversationBufferWindowMemory(k=1)
    app = chains.ConversationChain(llm=Echo(responses=[]), memory=memory)
    result = og.evaluate(dataset=chats("a b c", "d"), task=app, metrics=[])
    assert outputs(result) == ["a", "a+b", "b+c", "d"]
    assert not memory.chat_memory.messages


def test_a_service_gets_one_session_id_for_each_conversation_and_repeat(og):
    fastapi = pytest.importorskip("fastapi")
    app, sessions = fastapi.FastAPI(), {}

    @app.post("/chat")
    def chat(body: dict):
        sessions.setdefault(body["session"], []).append(body["message"])
        return {"answer": "+".join(sessions[body["session"]])}

    task = opengrade.http(
        app, path="/chat", body={"message": "{question}", "session": "{session_id}"}
    )
    og.evaluate(dataset=chats("a b", "c d"), task=task, repeats=2, max_concurrency=4)
    assert sorted(sessions.values()) == [["a", "b"], ["a", "b"], ["c", "d"], ["c", "d"]]


def test_a_chain_with_no_place_for_a_history_gets_the_question_and_a_note(og):
    prompts = pytest.importorskip("langchain_core.prompts")
    chain = prompts.PromptTemplate.from_template("{question}!") | (lambda prompt: prompt.text)
    result = og.evaluate(dataset=chats("a b"), task=chain, metrics=[])
    assert outputs(result) == ["a!", "b!"]
    assert "no input for a history" in " ".join(result.summary().split())


def test_a_sweep_builds_one_app_for_each_conversation(og, endpoint):
    chat_apps.serve_model(endpoint)

    def build(item, params):
        return chat_apps.langchain_chain(endpoint.url, params["fault"])

    grid = {"fault": ["none", "forgets"]}
    result = og.sweep(dataset=CONVERSATIONS, task=build, grid=grid, metrics=["hit@1"])
    assert [run.result.metrics["hit@1"] for run in result.runs] == [1, 0.5]


def test_without_content_no_history_is_stored(home):
    with opengrade.Opengrade(capture_content=False) as og:
        result = og.evaluate(dataset=chats("ZEBRA b"), task=counting)
        assert outputs(result)[1] == "b(ZEBRA,ZEBRA())"
        og.flush()
    assert not any(b"ZEBRA" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("name_of", "expected"),
    [(str, ["a", "a+b", "c", "c+d"]), (lambda id_: "all", ["a", "a+b", "a+b+c", "a+b+c+d"])],
)
@pytest.mark.parametrize("kind", ["memory", "stored"])
def test_the_users_chat_store_is_not_written_to(og, kind, name_of, expected):
    histories = pytest.importorskip("langchain_core.chat_history")
    from langchain_core.runnables import RunnableLambda
    from langchain_core.runnables.history import RunnableWithMessageHistory

    rows, in_memory = [], {}

    class Stored(histories.BaseChatMessageHistory):
        def __init__(self, session_id):
            self.session_id = session_id
            self.messages = [message for id_, message in rows if id_ == session_id]

        def add_message(self, message):
            rows.append((self.session_id, message))

        def clear(self):
            raise AssertionError

    def session(session_id):
        if kind == "stored":
            return Stored(name_of(session_id))
        return in_memory.setdefault(name_of(session_id), histories.InMemoryChatMessageHistory())

    def answer(given):
        return "+".join([*(said.content for said in given["history"][::2]), given["question"]])

    keys = {"input_messages_key": "question", "history_messages_key": "history"}
    app = RunnableWithMessageHistory(RunnableLambda(answer), session, **keys)
    assert outputs(og.evaluate(dataset=chats("a b", "c d"), task=app, metrics=[])) == expected

    def build(item, params):
        return RunnableWithMessageHistory(RunnableLambda(answer), session, **keys)

    swept = og.sweep(dataset=chats("a b", "c d"), task=build, grid={"k": [1, 2]}, metrics=[])
    assert [outputs(run.result) for run in swept.runs] == [expected] * 2
    assert not rows
    assert not any(history.messages for history in in_memory.values())
