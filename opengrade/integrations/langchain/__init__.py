"""LangChain and LangGraph: evaluate their chains, graphs and agents as they are, and trace them."""

from opengrade.integrations.registry import LANGCHAIN

LANGCHAIN.require()

from opengrade.integrations.langchain.capture import LangChainInstrumentor  # noqa: E402
from opengrade.integrations.langchain.handler import OpengradeCallbackHandler  # noqa: E402

__all__ = ["LangChainInstrumentor", "OpengradeCallbackHandler"]
