"""Evaluating and tracing LlamaIndex's retrievers, engines, workflows and agents as they are."""

from opengrade.integrations.registry import LLAMA_INDEX

LLAMA_INDEX.require()

from opengrade.integrations.llama_index.dropin import (  # noqa: E402
    LlamaIndexInstrumentor,
    OpengradeCallbackHandler,
)

__all__ = ["LlamaIndexInstrumentor", "OpengradeCallbackHandler"]
