"""Faults planted in one agent, written three ways, against a mock of the provider."""

import json
import traceback

import pytest

import opengrade

ROWS = [
    {
        "input": f"Where is order A-{n}?",
        "expected_tools": [{"name": "order_status", "arguments": {"order_id": f"A-{n}"}}],
        "must_contain": "Nordpost",
    }
    for n in range(2)
]
METRICS = ["tool_match", "tool_call_success", "must_contain", "context_overlap"]
STATUS = "The parcel left the warehouse yesterday with Nordpost."


def order_status(order_id: str) -> str:
    """The status of an order."""
    if order_id == "broken":
        raise ValueError("The order system is down.")
    return STATUS


def refund_order(order_id: str) -> str:
    """Refund an order."""
    return "The order was refunded in full."


def plain_loop(url, as_result=repr):
    client = pytest.importorskip("openai").OpenAI(base_url=url, api_key="none")
    functions = {one.__name__: one for one in (order_status, refund_order)}
    fields = {"order_id": {"type": "string"}}
    schema = {"type": "object", "properties": fields, "required": ["order_id"]}
    tools = [{"type": "function", "function": {"name": n, "parameters": schema}} for n in functions]

    def ask(question):
        messages = [{"role": "user", "content": question}]
        while True:
            reply = client.chat.completions.create(model="m", messages=messages, tools=tools)
            messages.append(message := reply.choices[0].message)
            if not message.tool_calls:
                return message.content
            for call in message.tool_calls:
                try:
                    result = functions[call.function.name](**json.loads(call.function.arguments))
                except Exception as error:
                    result = as_result(error)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return ask


def langchain_agent(url):
    model = pytest.importorskip("langchain_openai").ChatOpenAI(base_url=url, api_key="none")
    agents = pytest.importorskip("langchain.agents")
    if hasattr(agents, "create_agent"):
        return agents.create_agent(model, [order_status, refund_order])
    graphs = pytest.importorskip("langgraph.prebuilt")
    return graphs.create_react_agent(model, [order_status, refund_order])


def llama_index_agent(url):
    llm = pytest.importorskip("llama_index.llms.openai").OpenAI
    agents = pytest.importorskip("llama_index.core.agent.workflow")
    model = llm(model="gpt-4o-mini", api_base=url, api_key="none")
    return agents.FunctionAgent(tools=[order_status, refund_order], llm=model, streaming=False)


@pytest.fixture(params=[plain_loop, langchain_agent, llama_index_agent])
def build(request):
    return request.param


def script(endpoint, choose, answer=None):
    """Have the model make the call that `choose` gives for an order, then repeat its result."""

    def reply(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return endpoint.completion(answer or last["content"])
        if (call := choose(last["content"].split()[-1].rstrip("?"))) is None:
            return endpoint.completion("It will surely arrive soon.")
        body = endpoint.completion(None, "tool_calls")
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        calls = [{"id": "call_1", "type": "function", "function": function}]
        body["choices"][0]["message"]["tool_calls"] = calls
        return body

    endpoint.reply = reply


def rightly(order):
    return "order_status", {"order_id": order}


def test_a_sound_agent_passes_and_each_call_is_recorded_once(og, endpoint, build):
    script(endpoint, rightly)
    result = og.evaluate(dataset=ROWS, task=build(endpoint.url), metrics=METRICS)
    assert result.metrics == dict.fromkeys(METRICS, 1)
    call = {"name": "order_status", "success": True, "arguments": {"order_id": "A-0"}}
    assert result.items[0].context["tool_calls"] == [call | {"result": STATUS}]
    assert {run.diagnosis for run in result.items} == {"ok"}


@pytest.mark.parametrize(
    ("choose", "success"),
    [
        pytest.param(lambda order: ("refund_order", {"order_id": order}), 1, id="wrong tool"),
        pytest.param(lambda order: ("order_status", {"order_id": "B-9"}), 1, id="wrong argument"),
        pytest.param(lambda order: None, 1, id="missing call"),
        pytest.param(lambda order: ("track", {"order_id": order}), 0, id="unknown tool"),
        pytest.param(lambda order: ("order_status", {"number": order}), 0, id="bad arguments"),
    ],
)
def test_a_fault_in_the_calls_is_put_at_wrong_tool(og, endpoint, build, choose, success):
    script(endpoint, choose)
    result = og.evaluate(dataset=ROWS, task=build(endpoint.url), metrics=METRICS)
    assert (result.metrics["tool_match"], result.metrics["tool_call_success"]) == (0, success)
    assert {run.diagnosis for run in result.items} == {"wrong_tool"}
    assert len(result.items[0].context.get("tool_calls", [])) == (choose("A-0") is not None)


def test_an_answer_that_ignores_the_right_tools_result_is_a_bad_answer(og, endpoint, build):
    script(endpoint, rightly, answer="Pigeons deliver everything tomorrow.")
    result = og.evaluate(dataset=ROWS, task=build(endpoint.url), metrics=METRICS)
    assert (result.metrics["tool_match"], result.metrics["context_overlap"]) == (1, 0)
    assert {run.diagnosis for run in result.items} == {"bad_answer"}


@pytest.mark.parametrize(
    ("as_result", "success"),
    [
        (repr, 0),
        ("Error: {}".format, 0),
        (lambda error: f"{type(error).__name__}: {error}", 0),
        (lambda error: traceback.format_exc(), 0),
        (lambda error: json.dumps({"error": str(error)}), 0),
        (lambda error: json.dumps({"error": None, "status": "sent"}), 1),
        (lambda error: "Error codes are listed on page 3: see KeyError(key).", 1),
    ],
)
def test_an_exception_that_a_plain_loop_sends_back_is_a_failed_call(
    og, endpoint, as_result, success
):
    script(endpoint, lambda order: rightly("broken"))
    result = og.evaluate(dataset=ROWS[:1], task=plain_loop(endpoint.url, as_result))
    assert result.metrics["tool_call_success"] == success


def test_an_error_that_llama_index_handles_is_a_failed_call(og, endpoint):
    script(endpoint, lambda order: rightly("broken"))
    (run,) = og.evaluate(dataset=ROWS[:1], task=llama_index_agent(endpoint.url)).items
    (call,) = run.context["tool_calls"]
    assert not call["success"]
    assert "is down" in call["error"]


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_an_error_that_langchain_handles_is_a_failed_call(og, method):
    tools = pytest.importorskip("langchain_core.tools")

    def look_up(order_id: str) -> str:
        """Find an order."""
        raise tools.ToolException("No such order.")

    tool = tools.StructuredTool.from_function(look_up, handle_tool_error=True)

    def ask(item):
        return getattr(tool, method)({"order_id": "A-1"})

    result = og.evaluate(dataset=ROWS, task=ask, metrics=["tool_call_success"])
    assert result.metrics["tool_call_success"] == 0


def test_a_legacy_executors_call_to_an_unknown_tool_is_one_failed_call(og, endpoint):
    agents = pytest.importorskip("langchain_classic.agents")
    model = pytest.importorskip("langchain_openai").ChatOpenAI(base_url=endpoint.url, api_key="x")
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.tools import tool

    tools = [tool(order_status)]
    prompt = ChatPromptTemplate(["{input}", ("placeholder", "{agent_scratchpad}")])
    agent = agents.create_tool_calling_agent(model, tools, prompt)
    script(endpoint, lambda order: ("track", {"order_id": order}))
    executor = agents.AgentExecutor(agent=agent, tools=tools, stream_runnable=False)
    (run,) = og.evaluate(dataset=ROWS[:1], task=executor).items
    assert [(c["name"], c["success"]) for c in run.context["tool_calls"]] == [("track", False)]


def test_structured_output_is_no_tool_call(og, endpoint):
    model = pytest.importorskip("langchain_openai").ChatOpenAI(base_url=endpoint.url, api_key="x")
    schema = {"title": "Route", "description": "", "properties": {"to": {"type": "string"}}}
    router = model.with_structured_output(schema, method="function_calling")
    script(endpoint, lambda order: ("Route", {"to": "support"}))
    rows = [{"input": "Hello there", "expected_tools": []}]
    result = og.evaluate(dataset=rows, task=lambda question: f"Ask {router.invoke(question)}.")
    assert result.metrics["tool_match"] == 1


def test_a_call_whose_result_never_goes_back_to_the_model_counts(og, endpoint):
    client = pytest.importorskip("openai").OpenAI(base_url=endpoint.url, api_key="none")
    tools = [{"type": "function", "function": {"name": "order_status"}}]
    script(endpoint, rightly)

    def ask(question):
        messages = [{"role": "user", "content": question}]
        reply = client.chat.completions.create(model="m", messages=messages, tools=tools)
        return order_status(**json.loads(reply.choices[0].message.tool_calls[0].function.arguments))

    assert og.evaluate(dataset=ROWS, task=ask).metrics["tool_match"] == 1


def test_stored_spans_give_the_same_calls(og, endpoint, build):
    from opengrade.evidence.spans import observe_spans

    script(endpoint, lambda order: ("track", {"order_id": order}))
    (run,) = og.evaluate(dataset=ROWS[:1], task=build(endpoint.url)).items
    (trace,) = og.traces()
    assert observe_spans(trace.spans).context["tool_calls"] == run.context["tool_calls"]


def test_a_result_that_is_marked_as_an_error_on_the_wire_is_a_failed_call(og, endpoint):
    from opengrade.evidence.spans import observe_spans

    client = pytest.importorskip("anthropic").Anthropic(base_url=endpoint.url, api_key="none")
    uses = [{"type": "tool_use", "id": id_, "name": "track", "input": {"n": id_}} for id_ in "ab"]
    replies = iter([uses, [{"type": "text", "text": "One of them is in Oslo."}]])
    endpoint.reply = lambda request: {"role": "assistant", "content": next(replies), "usage": {}}
    options = {"model": "m", "max_tokens": 9, "tools": [{"name": "track", "input_schema": {}}]}
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "Down.", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": "Oslo."},
    ]

    def ask(question):
        messages = [{"role": "user", "content": question}]
        reply = client.messages.create(messages=messages, **options)
        messages += [{"role": "assistant", "content": reply.content}]
        messages += [{"role": "user", "content": results}]
        return client.messages.create(messages=messages, **options).content[0].text

    (run,) = og.evaluate(dataset=ROWS[:1], task=ask).items
    assert run.context["tool_calls"] == [
        {"name": "track", "success": True, "arguments": {"n": "a"}, "result": "Oslo."},
        {"name": "track", "success": False, "arguments": {"n": "b"}, "error": "Down."},
    ]
    assert observe_spans(og.traces()[0].spans).context["tool_calls"] == run.context["tool_calls"]


def traced_agent(tool, calls_on):
    """An agent that calls its tool on the questions with that word, and handles any error."""
    traced = opengrade.trace("order_status", kind="TOOL")(tool)

    def ask(question):
        try:
            return traced(question) if calls_on in question else "Hello!"
        except ValueError:
            return "Please try again later."

    return ask


def test_an_agent_whose_tools_all_raise_fails_the_default_gate(og):
    rows = [{"input": f"order {n}", "expected_tools": ["order_status"]} for n in range(8)]
    baseline = og.evaluate(dataset=rows, task=traced_agent(order_status, "order"))
    broken = traced_agent(lambda order: order_status("broken"), "order")
    result = og.evaluate(dataset=rows, task=broken, baseline=baseline)
    failures = result.check({"regression": {}}).failures
    assert [check.metric for check in failures] == ["regression.tool_call_success.mean_score"]
    assert {run.diagnosis for run in result.items} == {"wrong_tool"}


def test_an_agent_that_stops_making_needless_calls_passes_the_default_gate(og):
    rows = [{"input": f"order {n}", "expected_tools": ["order_status"]} for n in range(8)]
    rows += [{"input": f"Hi {n}", "expected_tools": []} for n in range(8)]
    rows += [{"input": f"No gold {n}"} for n in range(8)]
    baseline = og.evaluate(dataset=rows, task=traced_agent(order_status, ""))
    result = og.evaluate(dataset=rows, task=traced_agent(order_status, "order"), baseline=baseline)
    assert result.check({"regression": {}})


def test_an_agent_that_never_called_a_tool_does_not_pass_for_having_no_failed_call(og):
    rows = [{"input": f"order {n}", "expected_tools": ["order_status"]} for n in range(8)]
    setup = {"dataset": rows, "task": traced_agent(order_status, "never")}
    assert not og.evaluate(baseline=og.evaluate(**setup), **setup).check({"regression": {}})
