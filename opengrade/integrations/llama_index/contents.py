"""What a step keeps of its span's arguments and result. Nothing here reads a stream."""

from collections.abc import Callable, Mapping
from typing import Any

from llama_index.core.base.llms.types import ChatMessage, ChatResponse, CompletionResponse
from llama_index.core.base.response.schema import (
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.chat_engine.types import AgentChatResponse, StreamingAgentChatResponse
from llama_index.core.query_engine import SubQuestionQueryEngine
from llama_index.core.schema import BaseNode, NodeWithScore, QueryBundle
from llama_index.core.tools import RetrieverTool, ToolOutput
from llama_index.core.workflow import Event, StopEvent

from opengrade.integrations.llama_index import model_calls, roles
from opengrade.integrations.llama_index.derived_nodes import (
    is_reindexed,
    new_list,
    traced_to_sources,
)
from opengrade.integrations.llama_index.frames import Frame
from opengrade.integrations.llama_index.lookups import is_lookup
from opengrade.integrations.llama_index.relay import follow
from opengrade.integrations.llama_index.streams import Stream
from opengrade.models.attributes import RETRIEVAL_QUERY, TOOL_DESCRIPTION, TOOL_NAME
from opengrade.models.documents import Document, to_document
from opengrade.tracing.record import innermost_step

Arguments = dict[str, Any]
STREAMING_RESPONSES = (StreamingResponse, AsyncStreamingResponse)
_MAX_DEPTH = 4


def event_fields(event: Any) -> dict[str, Any]:
    """An event's declared fields and its free ones."""
    return {**vars(event), **dict(event.items())}


def text_of(value: Any) -> str | None:
    """The text of one of LlamaIndex's finished responses; None for anything else."""
    if isinstance(value, Response | AgentChatResponse):
        return value.response or ""
    if isinstance(value, CompletionResponse):
        return value.text
    if isinstance(value, ChatResponse):
        return value.message.content or ""
    if isinstance(value, ChatMessage | ToolOutput):
        return value.content or ""
    if isinstance(value, QueryBundle):
        return value.query_str
    return str(value) if isinstance(value, PydanticResponse) else None


def outline(value: Any, depth: int = 0) -> Any:
    """Copy a value as plain data. An index, a client or the like appears by its class's name."""
    if value is None or isinstance(value, str | int | float):
        return value
    if (text := text_of(value)) is not None:
        return text
    if isinstance(value, NodeWithScore | BaseNode):
        return {"node_id": value.node_id}
    if type(value) is StopEvent:
        return outline(value.result, depth)
    value = event_fields(value) if isinstance(value, Event) else value
    if depth < _MAX_DEPTH and isinstance(value, Mapping):
        return {key: outline(inner, depth + 1) for key, inner in value.items()}
    if depth < _MAX_DEPTH and isinstance(value, list | tuple):
        return [outline(member, depth + 1) for member in value]
    return f"<{type(value).__name__}>"


def _documents(frame: Frame, nodes: Any) -> list[Document]:
    """Copy the nodes given to a step, or reuse the copies just made if nothing has changed."""
    latest = frame.outer and frame.outer.documents
    if latest and len(latest) == len(nodes) and all(map(_is_copy_of, latest, nodes)):
        return latest
    return [to_document(node) for node in nodes]


def _is_copy_of(document: Document, node: Any) -> bool:
    return document._original is node and document.text == node.get_content()


def _first(arguments: Arguments) -> Any:
    return next(iter(arguments.values()), None)


def _begin_retriever(frame: Frame, arguments: Arguments) -> None:
    query = _first(arguments)
    if isinstance(query, QueryBundle):
        # HyDE and its kin leave `query_str` alone and change what is embedded.
        query = next(iter(query.embedding_strs), query.query_str)
    if frame.outer is not None and isinstance(frame.outer.instance, RetrieverTool):
        query = frame.outer.step.query or query  # The tool wraps it as "\ninput is ...\n".
    frame.step.input = frame.step.query = query if isinstance(query, str) else None


def _begin_reranker(frame: Frame, arguments: Arguments) -> None:
    frame.step.input_documents = _documents(frame, _first(arguments))
    frame.step.input = frame.step.query = text_of(arguments.get("query_bundle"))


def _begin_synthesizer(frame: Frame, arguments: Arguments) -> None:
    frame.step.answers = True
    frame.step.input = outline(_first(arguments))
    note_nodes(frame, arguments)


def note_nodes(frame: Frame, arguments: Arguments) -> None:
    """Record the nodes given to a synthesizer. A subclass may pass fewer to the stock method."""
    if frame.role is roles.SYNTHESIZER and "nodes" in arguments:
        given = frame.step.input_documents = _documents(frame, arguments["nodes"])
        if frame.step.record.steps is not None:
            frame.step.documents = new_list(frame, given)


def _begin_engine(frame: Frame, arguments: Arguments) -> None:
    frame.step.input = question = outline(_first(arguments))
    if frame.outer is not None:
        frame.outer.ran_an_engine = True
    if isinstance(frame.instance, SubQuestionQueryEngine):
        frame.step.attributes = {RETRIEVAL_QUERY: question}


def note_history(engine: Frame, arguments: Arguments) -> None:
    """Record the transcript that a chat engine fills a template with, to condense a question."""
    if isinstance(history := arguments.get("prompt_args", {}).get("chat_history"), str):
        engine.step.history = history


def _begin_tool(frame: Frame, arguments: Arguments) -> None:
    step, metadata = frame.step, frame.instance.metadata
    given = {str(place): value for place, value in enumerate(arguments.get("args", ()))}
    given |= arguments.get("kwargs", {})
    given |= {name: value for name, value in arguments.items() if name not in ("args", "kwargs")}
    given.pop(getattr(frame.instance, "ctx_param_name", None) or "", None)
    step.name = metadata.name or step.name
    step.input = outline(given["0"] if given.keys() == {"0"} else given)
    step.attributes = {TOOL_NAME: step.name, TOOL_DESCRIPTION: metadata.description}
    if isinstance(frame.instance, RetrieverTool) and len(given) == 1:
        step.query = str(_first(given))


def _begin_other(frame: Frame, arguments: Arguments) -> None:
    values = [*arguments.values()]
    event = next((value for value in values if isinstance(value, Event)), None)
    if event is None:
        event = values[0] if len(values) == 1 else arguments.get("kwargs", arguments)
    frame.step.input = outline(event)


def _finish_list(frame: Frame, nodes: Any) -> None:
    documents = [to_document(node) for node in nodes]
    if is_lookup(frame) or is_reindexed(frame, documents):
        frame.step.kind, frame.step.query = "CHAIN", None
        return
    kept = traced_to_sources(frame, documents)
    frame.step.documents = kept if kept or not documents else None
    if frame.outer is not None:
        frame.outer.documents = documents


def _finish_other(frame: Frame, result: Any) -> Stream | None:
    value = result.result if type(result) is StopEvent else result
    if isinstance(value, STREAMING_RESPONSES):
        return follow(frame, value) if value.response_txt is None else None
    if isinstance(value, StreamingAgentChatResponse) and frame.stream is not None:
        frame.stream.join(frame.step)
        return frame.stream
    frame.step.output = outline(value)
    if frame.role is roles.TOOL and getattr(value, "is_error", False):
        frame.step.error = f"ToolError: {frame.step.output}"
    if frame.role in (roles.FUNCTION, roles.TOOL):
        nodes = _nodes_in(value.raw_output if isinstance(value, ToolOutput) else value)
        if nodes:
            _finish_list(frame, nodes)
    return None


def note_unknown_tool(result: Any) -> None:
    """Record an agent's call to a tool that it lacks. No span but the agent's own shows that."""
    if type(result).__name__ != "ToolCallResult" or (parent := innermost_step()) is None:
        return
    name, message = result.tool_name, result.tool_output.content
    if result.tool_output.is_error and message.startswith(f"Tool {name} not found"):
        step = parent.child("TOOL", name)
        step.input, step.attributes = outline(result.tool_kwargs), {TOOL_NAME: name}
        step.end(f"ToolError: {message}")


def _finish_agent(frame: Frame, result: Any) -> None:
    value = result.result if type(result) is StopEvent else result
    frame.step.output = outline(getattr(value, "response", value))


def _nodes_in(value: Any) -> list[Any]:
    """The scored nodes that a step or a tool passes on, perhaps after filtering them in Python."""
    value = event_fields(value) if isinstance(value, Event) else value
    for inner in value.values() if isinstance(value, dict) else [value]:
        if isinstance(inner, list) and inner and all(isinstance(n, NodeWithScore) for n in inner):
            return inner
    return []


_BEGIN: dict[roles.Role, Callable[[Frame, Arguments], None]] = {
    roles.MODEL: model_calls.begin,
    roles.RETRIEVER: _begin_retriever,
    roles.RERANKER: _begin_reranker,
    roles.SYNTHESIZER: _begin_synthesizer,
    roles.ENGINE: _begin_engine,
    roles.TOOL: _begin_tool,
}
_FINISH: dict[roles.Role, Callable[[Frame, Any], Stream | None]] = {
    roles.MODEL: model_calls.finish,
    roles.RETRIEVER: _finish_list,
    roles.RERANKER: _finish_list,
    roles.EMBEDDING: lambda frame, vector: None,
    roles.AGENT: _finish_agent,
}


def begin(frame: Frame, arguments: Arguments) -> None:
    """Record what a span was given."""
    _BEGIN.get(frame.role, _begin_other)(frame, arguments)


def finish(frame: Frame, result: Any) -> Stream | None:
    """Record the result. If it is a stream, return that: the step then ends with it."""
    return _FINISH.get(frame.role, _finish_other)(frame, result)
