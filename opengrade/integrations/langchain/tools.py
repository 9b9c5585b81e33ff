"""Noticing the failures of tools that LangChain handles itself, and reports as results."""

from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import base

from opengrade.integrations.hooks import wrapped_method
from opengrade.integrations.langchain.messages import visible_text
from opengrade.models.attributes import TOOL_NAME
from opengrade.tracing.record import Step

_failed_output: ContextVar[Any] = ContextVar("opengrade_failed_tool", default=None)


def tool_hooks() -> ExitStack:
    """Watch the status of a result, which callbacks lack unless the call had an id."""

    def note_status(format_output: Any, _: Any, args: tuple[Any, ...], kwargs: Any) -> Any:
        output = format_output(*args, **kwargs)
        _failed_output.set(output if args[4:5] == ("error",) else None)
        return output

    can_hook = hasattr(base, "_format_output")
    return wrapped_method(base, "_format_output", note_status) if can_hook else ExitStack()


def note_handled_error(step: Step, output: Any) -> None:
    """Mark a tool's step as failed if its output is an error's message."""
    if isinstance(output, ToolMessage):
        if output.status == "error":
            step.error = f"ToolException: {visible_text(output)}"
    elif _is_stand_in(step) or (output is not None and output is _failed_output.get()):
        step.error = f"ToolException: {output}"
    if step.name == "invalid_tool" and isinstance(step.input, dict):
        asked_for = step.input.get("requested_tool_name", step.name)
        step.attributes = (step.attributes or {}) | {TOOL_NAME: asked_for}


def _is_stand_in(step: Step) -> bool:
    """Whether `AgentExecutor` ran this in place of an unknown tool or an unreadable call."""
    return step.name in ("invalid_tool", "_Exception")
