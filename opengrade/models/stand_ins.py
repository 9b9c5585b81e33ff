"""What a `doc_id=` function is given where the app's own object is gone."""

from dataclasses import replace
from typing import Any

from opengrade.models.documents import Document


class StandIn(dict[str, Any]):
    """The recorded fields of a document, which read as those of a dict, a page or a node do."""

    def __getattr__(self, name: str) -> Any:
        if name == "node":
            return self
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The recorded document has no {name!r}") from None


def with_stand_in(document: Document) -> Document:
    """A copy of a recorded document, with a stand-in for the app's own object."""
    fields = document.metadata | document.as_dict()
    fields |= {"page_content": document.text, "node_id": document.id}
    fields |= {"ref_doc_id": document.source_id}
    recorded = document._original if isinstance(document._original, dict) else {}
    return replace(document, _original=StandIn(fields | recorded))
