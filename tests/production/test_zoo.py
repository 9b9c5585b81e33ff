"""The zoo's calls, traced with no span of the user's, come back as the cases that made them."""

import pytest

import opengrade
from tests.tracing.test_zoo_from_spans import APPS, pytestmark  # noqa: F401


@pytest.mark.parametrize("name", APPS)
def test_a_traced_call_gives_its_case_and_its_answer(og, name):
    app = APPS[name]()
    if not app.native:
        pytest.skip("It only retrieves.")
    og.instrument()
    for case in app.cases:
        answer = app.native(case)
        [trace] = og.traces(limit=1)
        assert opengrade.chat_input(trace.input) == opengrade.chat_input(case.input)
        assert trace.answer == answer
