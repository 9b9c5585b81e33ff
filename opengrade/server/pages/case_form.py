"""A test case as the fields of a form, and back. A field that was not changed keeps its value."""

from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from fastapi import Depends, Request
from starlette.datastructures import FormData

from opengrade.datasets import DatasetError, load_dataset
from opengrade.models.chat import question_of
from opengrade.models.errors import OpengradeAPIError
from opengrade.models.items import DatasetItemResponse, private_copy
from opengrade.reporting.text import clean_block
from opengrade.server.pages.rendering import as_text


@dataclass(frozen=True)
class Field:
    """One value of a test case. It is shown as text, as lines or, if it is neither, as JSON."""

    name: str
    label: str
    holder: dict[str, Any]
    """The dict that has the value under `key`."""
    key: str
    hint: str = ""
    takes_lines: bool = False

    @property
    def is_json(self) -> bool:
        value = self.holder.get(self.key)
        return value is not None and not isinstance(value, list if self.takes_lines else str)

    @property
    def text(self) -> str:
        value = self.holder.get(self.key)
        if self.takes_lines and isinstance(value, list):
            return "\n".join(" ".join(str(entry).split()) for entry in value)
        return "" if value is None else as_text(value)

    def take(self, typed: str) -> None:
        """Set the value to what was typed, unless that is what was shown."""
        if (typed := _tidy(typed)) == _tidy(clean_block(self.text)):
            return
        if not typed:
            self.holder[self.key] = None
        elif self.is_json:
            self.holder[self.key] = self._structure(typed)
        elif self.takes_lines:
            self.holder[self.key] = [line.strip() for line in typed.split("\n") if line.strip()]
        else:
            self.holder[self.key] = typed

    def _structure(self, typed: str) -> Any:
        try:
            return orjson.loads(typed)
        except orjson.JSONDecodeError as error:
            message = f"{self.label} is not JSON ({error}). Go back and mend it."
            raise OpengradeAPIError(422, message) from error


async def _form_of(request: Request) -> FormData:
    return await request.form()


Typed = Annotated[FormData, Depends(_form_of)]


def fields_of(item: DatasetItemResponse) -> list[Field]:
    """The item's input, reference and gold. Their `take` changes the item."""
    values, gold, each = vars(item), item.metadata, "Optional, one a line"
    if isinstance(item.input, dict) and question_of(item.input) is not None:
        asked = Field("question", "Question", item.input, "question")
    else:
        is_text = item.input is None or isinstance(item.input, str)
        asked = Field("question", "Question" if is_text else "Input", values, "input")
    return [
        *(
            Field(f"turn-{at}", f"Earlier, {turn.get('role')}", turn, "content", "Left out")
            for at, turn in enumerate(_turns(item))
        ),
        asked,
        Field("reference", "The right answer", values, "expected_output", "Optional"),
        Field("gold", "Ids of the right documents", gold, "expected_doc_ids", each, True),
        Field("quotes", "Quotes from the right documents", gold, "expected_passages", each, True),
    ]


def edited(item: DatasetItemResponse, typed: FormData) -> DatasetItemResponse:
    """A copy of the item with the form's changes, checked as a dataset's row is."""
    changed = private_copy(item)
    for field in fields_of(changed):
        if isinstance(text := typed.get(field.name), str):
            field.take(text)
        if field.name == "question" and field.holder[field.key] is None:
            raise OpengradeAPIError(422, "A test case needs a question.")
    if turns := _turns(changed):
        changed.input["history"] = [turn for turn in turns if turn.get("content") is not None]
    changed.metadata = {
        key: value
        for key, value in changed.metadata.items()
        if value is not None or item.metadata.get(key) is None
    }
    try:
        return load_dataset([changed])[0]
    except DatasetError as error:
        raise OpengradeAPIError(422, str(error)) from error


def _turns(item: DatasetItemResponse) -> list[dict[str, Any]]:
    is_chat = isinstance(item.input, dict) and question_of(item.input) is not None
    turns = item.input.get("history") if is_chat else None
    return turns if isinstance(turns, list) and all(type(one) is dict for one in turns) else []


def _tidy(text: str) -> str:
    """Without what a browser's text box changes or adds."""
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()
