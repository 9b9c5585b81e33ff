"""Which of LlamaIndex's many spans are worth a step, and what each one is."""

from dataclasses import dataclass
from functools import lru_cache

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.base_selector import BaseSelector
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.base.llms.base import BaseLLM
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.indices.query.query_transform.base import BaseQueryTransform
from llama_index.core.multi_modal_llms.base import MultiModalLLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.question_gen.types import BaseQuestionGenerator
from llama_index.core.response_synthesizers.base import BaseSynthesizer
from llama_index.core.tools.types import BaseTool
from llama_index.core.workflow import Workflow

from opengrade.integrations.llama_index.versions import WORKFLOW_AGENTS


@dataclass(frozen=True, eq=False)
class Role:
    """A kind of span: the classes and methods that make it, and the step that it becomes."""

    kind: str
    """An OpenInference span kind."""
    classes: tuple[type, ...] = ()
    methods: tuple[str, ...] = ()
    """Each stands for its private and async forms too: `query` for `_aquery`."""

    def has(self, method: str) -> bool:
        method = method.lstrip("_")
        return method in self.methods or method.removeprefix("a") in self.methods


MODEL = Role(
    "LLM", (BaseLLM, MultiModalLLM), ("chat", "complete", "stream_chat", "stream_complete")
)
RETRIEVER = Role("RETRIEVER", (BaseRetriever,), ("retrieve",))
RERANKER = Role("RERANKER", (BaseNodePostprocessor,), ("postprocess_nodes",))
SYNTHESIZER = Role("CHAIN", (BaseSynthesizer,), ("synthesize", "get_response"))
ENGINE = Role("CHAIN", (BaseQueryEngine, BaseChatEngine), ("query", "chat", "stream_chat"))
PLANNER = Role(
    "CHAIN",
    (BaseSelector, BaseQueryTransform, BaseQuestionGenerator),
    ("select", "run", "generate"),
)
TOOL = Role("TOOL", (BaseTool,), ("call", "call__"))
EMBEDDING = Role("EMBEDDING", (BaseEmbedding,), ("get_query_embedding",))
AGENT = Role("AGENT", WORKFLOW_AGENTS, ("run",))
WORKFLOW = Role("CHAIN", (Workflow,), ("run",))
FUNCTION = Role("CHAIN")
"""A workflow's step, or a function that the app itself decorated with `dispatcher.span`."""

_ROLES = (
    MODEL,
    RETRIEVER,
    RERANKER,
    SYNTHESIZER,
    ENGINE,
    PLANNER,
    TOOL,
    EMBEDDING,
    AGENT,
    WORKFLOW,
)
# They only move messages around; what an agent does shows in its model and tool calls.
_PLUMBING = ("run_jobs", "BaseWorkflowAgent.", "AgentWorkflow.")


@lru_cache(maxsize=4096)
def role_of(owner: type, name: str) -> Role | None:
    """The role of the span `Class.method` on an instance of `owner`; None to pass over it."""
    method = name.rpartition(".")[2]
    for role in _ROLES:
        if issubclass(owner, role.classes) and role.has(method):
            return role
    if name.startswith(_PLUMBING) or method.startswith("_") or issubclass(owner, WORKFLOW_AGENTS):
        return None
    return FUNCTION if owner is type(None) or issubclass(owner, Workflow) else None


@lru_cache(maxsize=4096)
def step_name(role: Role, owner: type, name: str) -> str:
    """Name a step for its object's own class. Older versions name spans for a base class."""
    if role is RERANKER:
        return owner.__name__  # Summaries show it, as the step that dropped a document.
    if owner is type(None):
        return name
    return f"{owner.__name__}.{name.rpartition('.')[2].removeprefix('_')}"
