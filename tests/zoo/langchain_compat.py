"""What the test apps import, under the same names on LangChain 0.3 and 1.x."""

from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise

import langgraph.graph
import pytest

IS_1X = find_spec("langchain_classic") is not None
needs_1x = pytest.mark.skipif(not IS_1X, reason="Can't be written on LangChain 0.3.0.")


def classic(module):
    """Import a module that LangChain 1.0 moved to `langchain_classic`."""
    return import_module(f"{'langchain_classic' if IS_1X else 'langchain'}.{module}")


agents = classic("agents")
chains = classic("chains")
memories = classic("memory")
retrievers = classic("retrievers")
compressors = classic("retrievers.document_compressors")
NoOutputParser = classic("retrievers.document_compressors.chain_extract").NoOutputParser
create_stuff_documents_chain = classic("chains.combine_documents").create_stuff_documents_chain


class EarlyStateGraph(langgraph.graph.StateGraph):
    """LangGraph 0.2's builder, whose methods returned nothing and which had no `add_sequence`."""

    def __init__(self, state, input_schema=None, output_schema=None):
        super().__init__(state, input=input_schema, output=output_schema)

    def add_node(self, *args):
        super().add_node(*args)
        return self

    def add_edge(self, *args):
        super().add_edge(*args)
        return self

    def add_conditional_edges(self, *args):
        super().add_conditional_edges(*args)
        return self

    def add_sequence(self, nodes):
        for node in nodes:
            self.add_node(node)
        for node, following in pairwise(nodes):
            self.add_edge(node.__name__, following.__name__)
        return self


if IS_1X:
    StateGraph = langgraph.graph.StateGraph
    create_agent = import_module("langchain.agents").create_agent
    Send = import_module("langgraph.types").Send
else:
    StateGraph = EarlyStateGraph
    create_agent = import_module("langgraph.prebuilt").create_react_agent
    Send = import_module("langgraph.constants").Send
