"""Finding the answer in what a chain or a graph returned."""

from collections.abc import Mapping
from typing import Any

from opengrade.integrations.calling import shape_error, texts_so_far
from opengrade.integrations.langchain.documents import holds_documents, is_document_list
from opengrade.models.answers import answer_part
from opengrade.models.errors import OpengradeError


def answer_in(result: Any, given: Any, name: str) -> Any:
    """Find the answer's text. A list of documents gives None, and a structure with no text itself.

    Raises AppShapeError if the result is a state in which no part is clearly the answer.
    """
    if isinstance(result, list) and (not result or is_document_list(result)):
        return None
    if isinstance(result, Mapping) and "__interrupt__" in result:
        raise OpengradeError(f"{name} paused at an interrupt and gave no answer.")
    texts = texts_so_far(given)
    if (answer := answer_part(result, texts)) is not None:
        return answer
    if not isinstance(result, Mapping):
        return result
    if holds_documents(result):
        added = [text for text in result.values() if type(text) is str and text not in texts.asked]
        if not texts.replies:
            return None
        if len(added) == 1:  # The reply, reworded by the app's code.
            return added[0]
    elif not isinstance(given, Mapping) or given.keys().isdisjoint(result):
        return result
    problem = f"returned no key that is clearly the answer (found: {', '.join(map(repr, result))})"
    raise shape_error(name, problem, "output='the key of the answer'")
