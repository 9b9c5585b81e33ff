import langchain_apps
import pytest
from zoo_common import LOG

from tests.integrations.langchain import cookbook_apps, tutorial_apps

APPS = langchain_apps.APPS | tutorial_apps.APPS | cookbook_apps.APPS
UNSEEN = tutorial_apps.UNSEEN


def dataset_of(app, concurrency):
    cases = app.cases * (2 if concurrency == 1 else 8 // len(app.cases) + 1)
    rows = [
        {"id": n, "input": case.input, "expected_doc_ids": case.doc_ids}
        for n, case in enumerate(cases)
    ]
    return cases, rows


def assert_retrieval(name, result, cases):
    for run, case in zip(result.items, cases, strict=True):
        assert run.error is None
        assert [document["id"] for document in run.documents] == case.doc_ids
        query = None if case.search_query == UNSEEN else case.search_query
        assert run.context.get("search_query") == query


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("name", APPS)
def test_an_app_gives_its_answer_documents_and_query(og, name, concurrency):
    app = APPS[name]()
    cases, rows = dataset_of(app, concurrency)
    result = og.evaluate(dataset=rows, task=app.target, max_concurrency=concurrency, git=False)
    assert_retrieval(name, result, cases)
    assert [run.output for run in result.items] == [case.answer for case in cases]


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("name", APPS)
def test_retrieval_alone_gives_the_same_documents_and_is_free_or_says_so(og, name, concurrency):
    app = APPS[name]()
    cases, rows = dataset_of(app, concurrency)
    LOG.clear()
    result = og.evaluate_retrieval(
        dataset=rows, retriever=app.target, max_concurrency=concurrency, git=False
    )
    assert_retrieval(name, result, cases)
    if "runs in full" not in " ".join(result.summary().split()):
        # That app's final model is its translator.
        assert len(LOG.answer_prompts) == (len(cases) if name == "answer_then_translate" else 0)
