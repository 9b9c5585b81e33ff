"""What a plain function is called with."""

import functools
from dataclasses import dataclass

import pytest

import opengrade
from opengrade import DatasetItemResponse

TURNS = [{"role": "user", "content": "A lamp."}, {"role": "assistant", "content": "Go on."}]
ROW = {"input": "Capital?", "expected_output": "Paris", "must_contain": ["Seine"]}
CHAT = {"input": {"history": TURNS, "question": "Can it go back?"}}


def run_of(og, task, row=ROW):
    return og.evaluate(dataset=[row], task=task, metrics=[]).items[0]


def annotated(anything: str):
    return anything


def optional(anything: "str | None" = None):
    return anything


async def awaited(user_query):
    return user_query


class Bot:
    def __call__(self, words: str):
        return words

    def ask(self, prompt, k=3):
        return prompt


@pytest.mark.parametrize(
    "task",
    [
        annotated,
        optional,
        awaited,
        Bot(),
        Bot().ask,
        lambda message: message,
        lambda *, question: question,
        functools.partial(lambda index, search_query: search_query, None),
        opengrade.trace(annotated),
    ],
)
def test_a_function_of_the_question_gets_its_text(og, task):
    assert run_of(og, task).output == "Capital?"


def typed(question: DatasetItemResponse):
    return dict(question)["expected_output"]


@pytest.mark.parametrize(
    "task",
    [typed, lambda row: row.expected_output, lambda q: q.expected_output, lambda *a: typed(*a)],
)
def test_any_other_function_gets_the_item(og, task):
    assert run_of(og, task).output == "Paris"


@pytest.mark.parametrize("form", ["{}", "{!r}", "{!s}"])
def test_an_item_in_a_prompt_shows_no_gold(og, form):
    prompt = run_of(og, lambda x: form.format(x)).output
    assert "Capital?" in prompt
    assert "Paris" not in prompt
    assert "Seine" not in prompt


@pytest.mark.parametrize("task", [lambda x: x.lower(), lambda x: "Q: " + x, lambda x: len(x)])
def test_a_function_that_wanted_text_is_told_how_to_ask_for_it(og, task):
    assert "write `x: str`" in run_of(og, task).error


def test_a_function_that_wanted_the_item_is_told_how_to_ask_for_it(og):
    def helper(item):
        return item.input

    assert "name the parameter `item`" in run_of(og, lambda q: helper(q)).error


def test_an_unrelated_error_gets_no_hint(og):
    assert run_of(og, lambda item: "a" + 1).error.startswith("TypeError: can only")


@dataclass
class Line:
    role: str
    content: str


@pytest.mark.parametrize(
    ("hint", "history"),
    [
        (list, TURNS),
        (list[dict[str, str]] | None, TURNS),
        (list[tuple[str, str]], [("A lamp.", "Go on.")]),
        (list[str], ["user: A lamp.", "assistant: Go on."]),
        (str, "user: A lamp.\nassistant: Go on."),
        (list[Line], [Line(**turn) for turn in TURNS]),
    ],
)
def test_the_history_comes_in_the_form_that_is_annotated(og, hint, history):
    def ask(question, chat_history: hint):
        return question if chat_history == history else "no"

    assert run_of(og, ask, CHAT).output == "Can it go back?"


def test_the_history_can_be_langchains_messages(og):
    messages = pytest.importorskip("langchain_core.messages")

    def ask(question, history: list[messages.BaseMessage]):
        return " ".join(message.type for message in history)

    assert run_of(og, ask, CHAT).output == "human ai"


def test_a_first_question_has_an_empty_history(og):
    assert run_of(og, lambda message, history: repr(history)).output == "[]"


def test_a_history_that_has_no_place_is_said(og):
    assert "got follow-up questions" in str(og.evaluate(dataset=[CHAT], task=annotated, metrics=[]))


def test_other_fields_of_the_input_fill_the_parameters_named_after_them(og):
    def ask(question, language):
        return language

    assert run_of(og, ask, {"input": {"question": "Hi?", "language": "nl"}}).output == "nl"
    with pytest.raises(TypeError, match="also needs 'language'"):
        run_of(og, ask)


def test_a_sweeps_function_gets_the_question_and_the_history(og):
    seen = []

    def ask(question, params, history):
        seen.append((question, history))
        return "x"

    og.sweep(dataset=[CHAT], task=ask, grid={"k": [1]}, metrics=[lambda output: 1.0])
    assert seen == [("Can it go back?", TURNS)]
