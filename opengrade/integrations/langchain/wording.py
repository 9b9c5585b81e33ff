"""The texts that are written out in an app's code and prompt templates.

They tell a fixed refusal from the answer of a model that we can't see, and a prompt with no
documents from one whose documents were reworded.
"""

import re
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.prompts import BasePromptTemplate
from langchain_core.retrievers import BaseRetriever

from opengrade.integrations.bytecode import literals_in, names_in
from opengrade.integrations.langchain.parts import (
    attributes_named,
    is_app_function,
    parts_of,
    references,
)

_PLACEHOLDER = re.compile(r"\{[^{}]*\}")


def wording_of(app: Any) -> set[str]:
    """Empty for an app with no model, which refuses nothing by not calling one."""
    parts = list(parts_of(app, (BaseRetriever,)))
    if not any(map(_is_model, parts)):
        return set()
    texts = (text for part in parts for text in _texts_of(part))
    return {piece for text in texts for piece in _PLACEHOLDER.split(text)}


def _is_model(part: Any) -> bool:
    return issubclass(part if isinstance(part, type) else type(part), BaseLanguageModel)


def _texts_of_function(function: Any) -> list[str]:
    """Its literals, and the texts that it names, also in a settings object or a dict."""
    literals, names = literals_in(function.__code__), names_in(function.__code__)
    named = list(references(function).values())
    named += [value for holder in named for value in attributes_named(holder, names).values()]
    named += [table.get(key) for table in named if type(table) is dict for key in literals]
    return [*literals, *(value for value in named if isinstance(value, str))]


def _texts_of(part: Any) -> list[str]:
    if is_app_function(part):
        return _texts_of_function(part)
    if not isinstance(part, BasePromptTemplate):
        return []
    pieces = [getattr(piece, "prompt", piece) for piece in getattr(part, "messages", [part])]
    texts = (p.text if isinstance(p, BaseMessage) else getattr(p, "template", "") for p in pieces)
    return [text for text in texts if isinstance(text, str)]
