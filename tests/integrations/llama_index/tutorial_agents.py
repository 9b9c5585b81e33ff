"""Agents in the shapes that LlamaIndex's tutorials teach, with ground truth."""

import json

from llama_index.core.tools import FunctionTool, QueryEngineTool
from llama_index_apps import HAS_WORKFLOW_AGENTS, FakeToolLLM, KeywordRetriever, engine_over
from zoo_common import Q_BOTH, Q_REFUND, REFUND, SHIP, SUB_QUESTIONS, App

from tests.integrations.llama_index.tutorial_engines import ANY, Scripted, app_if, case

if HAS_WORKFLOW_AGENTS:
    from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
else:
    from llama_index.core.agent import ReActAgent

app = app_if(HAS_WORKFLOW_AGENTS)


def engine_tool():
    return QueryEngineTool.from_defaults(engine_over(KeywordRetriever(2)), "kb", "Help centre")


def two_hops(paid, answer=ANY):
    ids = REFUND[:2] + SHIP[:2]
    return [case(Q_BOTH, ids, paid=paid, answer=answer, searches=SUB_QUESTIONS)]


@app
def agent_with_engine_tool():
    return App(FunctionAgent(tools=[engine_tool()], llm=FakeToolLLM()), two_hops(3))


@app
def agent_with_function_tool():
    def kb(input: str) -> str:
        """Search the help centre."""
        return "\n".join(node.text for node in KeywordRetriever(2).retrieve(input))

    agent = AgentWorkflow.from_tools_or_functions([kb], llm=FakeToolLLM())
    return App(agent, two_hops(1, answer=None))


def reason(prompt):
    done = prompt.count("Observation: ") - prompt.count("Observation: tool response")
    if done == len(SUB_QUESTIONS):
        return "Thought: I can answer now.\nAnswer: Both are covered."
    arguments = json.dumps({"input": SUB_QUESTIONS[done]})
    return f"Thought: I need a tool.\nAction: kb\nAction Input: {arguments}"


@app
def react_agent():
    async def kb(input: str):
        return await KeywordRetriever(2).aretrieve(input)

    tool = FunctionTool.from_defaults(async_fn=kb, description="Help centre")
    agent = ReActAgent(tools=[tool], llm=Scripted(script=reason))
    return App(agent, two_hops(0, answer="Both are covered."))


@app
def agent_that_returns_a_tool_directly():
    tool = QueryEngineTool.from_defaults(engine_over(KeywordRetriever(2)), "kb", return_direct=True)
    agent = FunctionAgent(tools=[tool], llm=FakeToolLLM())
    return App(agent, [case(Q_REFUND, REFUND[:2], paid=1, searches=["refund window"])])


@app
def agent_with_mixed_sources():
    """One hop gives nodes, and the other an engine's answer."""

    async def kb(input: str) -> str:
        """Search the help centre."""
        if input == SUB_QUESTIONS[0]:
            return "\n".join(hit.text for hit in await KeywordRetriever(2).aretrieve(input))
        return str(await engine_over(KeywordRetriever(2)).aquery(input))

    agent = FunctionAgent(tools=[kb], llm=FakeToolLLM())
    in_order_read = SHIP[:2] + REFUND[:2]
    query = SUB_QUESTIONS[1]
    return App(agent, [case(Q_BOTH, in_order_read, paid=2, answer=ANY, search_query=query)])


@app_if(not HAS_WORKFLOW_AGENTS)
def react_agent_as_chat_engine():
    agent = ReActAgent.from_tools([engine_tool()], llm=Scripted(script=reason))
    return App(agent, two_hops(2, answer="Both are covered."))
