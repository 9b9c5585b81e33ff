"""LangChain and LangGraph: evaluate their chains, graphs and agents as they are, and trace them."""

from opengrade.integrations.registry import LANGCHAIN

LANGCHAIN.require()

from opengrade.integrations.langchain.capture import (  # noqa: E402
    LangChainInstrumentor,
    OpengradeCallbackHandler,
)

__all__ = ["LangChainInstrumentor", "OpengradeCallbackHandler"]
