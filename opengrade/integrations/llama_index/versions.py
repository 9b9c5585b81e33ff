"""The classes that only later versions of LlamaIndex have.

Each is a tuple for `isinstance`, and is empty where the installed version lacks the class.
"""

from importlib import import_module
from typing import Any


def classes(module: str, *names: str) -> tuple[type[Any], ...]:
    """Those of the module's classes that exist."""
    try:
        found = import_module(module)
    except ModuleNotFoundError:
        return ()
    return tuple(getattr(found, name) for name in names if hasattr(found, name))


WORKFLOW_AGENTS = classes("llama_index.core.agent.workflow", "BaseWorkflowAgent", "AgentWorkflow")
AGENT_WORKFLOW = classes("llama_index.core.agent.workflow", "AgentWorkflow")
SQL_MEMORY = classes("llama_index.core.memory", "Memory")
VECTOR_MEMORY_BLOCK = classes("llama_index.core.memory", "VectorMemoryBlock")
RESOURCE_MANAGER = classes("workflows.resource", "ResourceManager") + classes(
    "llama_index.core.workflow.resource", "ResourceManager"
)
