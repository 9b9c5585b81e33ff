"""Every app, passed as it is, gives its own answer, documents and query."""

import llama_index_apps
import pytest
from zoo_common import LOG

from tests.integrations.llama_index import (  # noqa: F401
    tutorial_advanced,
    tutorial_agents,
    tutorial_engines,
    tutorial_indexes,
    tutorial_workflows,
)
from tests.integrations.llama_index.tutorial_engines import ANY

APPS = llama_index_apps.APPS | tutorial_engines.APPS
RUN_IN_FULL = {"sub_question", "workflow"}

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def dataset_for(cases):
    return [
        {"id": str(number), "input": case.input, "expected_doc_ids": case.doc_ids}
        for number, case in enumerate(cases)
    ]


def ids_of(run):
    return None if run.documents is None else [document["id"] for document in run.documents]


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("name", APPS)
def test_evaluate_reports_the_answer_its_documents_and_their_query(og, name, concurrency):
    app = APPS[name]()
    cases = app.cases * (1 if concurrency == 1 else 4)

    result = og.evaluate(dataset=dataset_for(cases), task=app.target, max_concurrency=concurrency)

    for run, case in zip(result.items, cases, strict=True):
        assert run.error is None
        assert ids_of(run) == case.doc_ids
        query = case.search_query and case.search_query.strip().removeprefix("input is ")
        assert run.context.get("search_query") == query
        assert case.answer is ANY or run.output == case.answer


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("name", APPS)
def test_evaluate_retrieval_finds_the_same_documents_and_pays_only_if_it_must(
    og, name, concurrency
):
    app = APPS[name]()
    cases = app.cases * (1 if concurrency == 1 else 4)
    LOG.clear()

    result = og.evaluate_retrieval(
        dataset=dataset_for(cases), retriever=app.target, k=10, max_concurrency=concurrency
    )

    assert [(run.error, ids_of(run)) for run in result.items] == [(None, c.doc_ids) for c in cases]
    paid = [c.answer_calls if name in RUN_IN_FULL else c.retrieval_only_answer_calls for c in cases]
    assert len(LOG.answer_prompts) <= sum(paid)
