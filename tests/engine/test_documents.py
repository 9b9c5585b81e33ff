import pytest

import opengrade
from opengrade import Opengrade


def retrieve(og, gold, found, **options):
    dataset = [{"id": str(n), "input": f"q{n}", "expected_doc_ids": g} for n, g in enumerate(gold)]
    return og.evaluate_retrieval(
        dataset=dataset, retriever=lambda item: found[int(item.id)], **options
    )


def chunk(id_, **metadata):
    return {"id": id_, "text": f"text of {id_}", "metadata": metadata}


def ids(result):
    return [[document["id"] for document in run.documents] for run in result.items]


def test_the_field_that_matches_the_gold_serves_every_run_even_earlier_ones(og):
    found = [[chunk("r1", source="faq.pdf")], [chunk("r2", source="manual.pdf")]]
    seen = {}

    def by_id(sample):
        seen[sample.item_id] = sample.documents[0]["id"]
        return 1

    result = retrieve(og, [["manual.pdf"]] * 2, found, metrics=["hit@1", by_id])
    assert result.metrics["hit@1"] == 0.5
    assert ids(result) == ids(og.get_experiment(result)) == [["faq.pdf"], ["manual.pdf"]]
    assert seen == {"0": "faq.pdf", "1": "manual.pdf"}
    assert "metadata.source" in result.summary()


def test_the_documents_own_id_wins_however_late_it_matches(og):
    found = [[chunk("x", source="a")], [chunk("b", source="c")]]
    result = retrieve(og, [["a"], ["b"]], found)
    for each in (result, og.get_experiment(result)):
        assert [run.scores["hit_at_k"] for run in each.items] == [0, 1]
        assert [run.diagnosis for run in each.items] == ["not_retrieved", "ok"]


def test_fields_that_match_and_disagree_are_an_error_until_doc_id_chooses(og):
    found = [[chunk("x", source="a")], [chunk("y", source="z", parent="b")]]
    result = retrieve(og, [["a"], ["b"]], found)
    assert result.metrics["hit_at_k"] is None
    assert all("doc_id=" in run.metric_errors["hit_at_k"] for run in result.items)
    assert retrieve(og, [["a"], ["b"]], found, doc_id="parent").metrics["hit_at_k"] == 0.5


def test_fields_that_agree_are_no_conflict(og):
    found = [[chunk("x", source="a", file_name="a")], [chunk("y", source="b")]]
    assert retrieve(og, [["a"], ["b"]], found).metrics["hit_at_k"] == 1


@pytest.mark.parametrize(
    "key", ["page", "page_label", "chunk_index", "startIndex", "row", "chunk_id", "pagenumber", "n"]
)
def test_a_position_is_never_the_id(og, key):
    result = retrieve(og, [[3]], [[chunk("x", **{key: 3})]])
    assert result.metrics["hit_at_k"] == 0
    assert "'3'" in result.summary()
    assert "'x'" in result.summary()


@pytest.mark.parametrize(("key", "hit"), [("doc_id", 1), ("articleNumber", 1), ("rating", None)])
def test_small_numbers_count_only_under_a_name_that_says_id(og, key, hit):
    found = [[chunk("x", **{key: 3}, priority=4)]]
    assert retrieve(og, [[3, 4]], found).metrics["hit_at_k"] == hit
    assert retrieve(og, [[3, 4]], found, doc_id=key).metrics["hit_at_k"] == 1


def test_the_answer_is_not_blamed_while_the_ids_are_in_doubt(og):
    def task(item):
        opengrade.set_retrieval_documents([chunk("x", source="a", parent="b")])
        return "wrong"

    dataset = [{"input": "q", "expected_output": "right", "expected_doc_ids": ["a", "b"]}]
    result = og.evaluate(dataset=dataset, task=task, metrics=["hit@1", "exact_match"])
    assert result.items[0].diagnosis is None


def test_a_replaced_run_has_no_say_in_the_id_field(og):
    dataset = [{"id": "q", "input": "q", "expected_doc_ids": ["a"]}]
    with og.start_experiment(dataset=dataset, metrics=["hit@1"]) as exp:
        for document in (chunk("a"), chunk("x", source="a")):
            with exp.run("q") as run:
                run.log("answer", documents=[document])
    assert exp.result.metrics == {"hit@1": 1}


def test_metadata_keys_need_not_be_text(og):
    result = retrieve(og, [["a"]], [[{"text": "t", "metadata": {1: "a", None: 2}}]])
    assert result.metrics["hit_at_k"] == 1


def test_doc_id_gets_the_apps_own_object_and_overrides_a_match(og):
    found = [[chunk("a", path="docs/b.md")]]
    result = retrieve(og, [["a"]], found, doc_id=lambda doc: doc["metadata"]["path"][5])
    assert (ids(result), result.metrics["hit_at_k"]) == ([["b"]], 0)


def test_a_doc_id_that_raises_is_a_metric_error_and_never_a_zero(og):
    result = retrieve(og, [["a"]], [[chunk("a")]], doc_id=lambda doc: doc["missing"])
    assert result.metrics["hit_at_k"] is None
    assert "KeyError" in result.items[0].metric_errors["hit_at_k"]


@pytest.mark.parametrize(
    "found", [["x", "12"], [7, 12], ({"id": 1}, {"id": 12.0}), [("x", 0.9), ("12", 0.5)]]
)
def test_a_retriever_may_return_bare_ids(og, found):
    assert retrieve(og, [[12]], [found]).metrics["mrr"] == 0.5


def test_a_document_without_an_id_keeps_its_rank(og):
    result = retrieve(og, [["a"]], [[{"text": "no id"}, chunk("a")]])
    assert (ids(result), result.metrics["mrr"]) == ([[None, "a"]], 0.5)


@pytest.mark.parametrize("found", ["an answer", {"a", "b"}, [object()]])
def test_what_is_no_ranking_is_an_error(og, found):
    assert retrieve(og, [["a"]], [found]).errors[0].error.startswith("TypeError")


@pytest.mark.parametrize("parameter", ["query", "question", "text", "q"])
def test_a_retriever_gets_the_question_if_its_parameter_says_so(og, parameter):
    dataset = [{"input": {"history": [], "question": "a"}, "expected_doc_ids": ["a"]}]
    retriever = eval(f"lambda {parameter}: [{{'id': {parameter}}}]")
    result = og.evaluate_retrieval(dataset=dataset, retriever=retriever, k=1)
    assert result.metrics == {"hit_at_k": 1, "recall_at_k": 1, "mrr": 1}
    assert result.experiment.experiment_model_config == {"eval_mode": "retrieval"}
    assert "opengrade.latency_p95_ms" in result.experiment_metrics


def test_k_below_one_is_refused(og):
    with pytest.raises(ValueError, match="k must be"):
        retrieve(og, [["a"]], [["a"]], k=0)


GOLD = [{"id": name, "input": name, "expected_doc_ids": ["a"]} for name in ("chat", "crash", "ask")]


def assistant(item):
    if item.id == "ask":
        opengrade.set_retrieval_documents([chunk("a")])
    return 1 / 0 if item.id == "crash" else "answer"


@pytest.mark.parametrize("order", [1, -1])
def test_unseen_retrieval_has_no_score(og, order):
    unseen = og.evaluate(dataset=GOLD[:2][::order], task=assistant, metrics=["hit@1"])
    assert unseen.metrics == og.get_experiment(unseen).metrics == {"hit@1": None}
    assert "set_retrieval_documents" in unseen.summary()
    mixed = og.evaluate(dataset=GOLD[::order], task=assistant, metrics=["hit@1"])
    assert mixed.metrics == og.get_experiment(mixed).metrics == {"hit@1": 1 / 2}
    assert mixed.items[::order][0].documents is None
    assert "set_retrieval_documents" in mixed.items[::order][0].metric_errors["hit@1"]


def test_without_content_the_store_holds_ids_and_scores_and_no_text(home):
    secret = "PRIVATE-4711"
    row = {"input": secret, "expected_output": secret, "expected_doc_ids": ["a"], "note": secret}

    def task(item):
        opengrade.set_search_query(secret)
        opengrade.set_retrieval_documents(
            [{"id": "r", "text": secret, "metadata": {"source": "a", "title": secret}}, secret]
        )
        if item.id == "crash":
            raise ValueError(secret)
        return secret

    def explains(item, output):
        return {"score": 1, "explanation": output, "metadata": {"quote": output}}

    og = Opengrade(capture_content=False)
    dataset = [row, row | {"id": "crash"}]
    result = og.evaluate(dataset=dataset, task=task, metrics=["hit@1", "exact_match", explains])
    og.flush()
    stored = og.get_experiment(result)
    assert stored.metrics == result.metrics == {"hit@1": 0.5, "exact_match": 0.5, "explains": 0.5}
    assert stored.items[0].documents[0]["id"] == "a"
    assert og.compare(result, stored).metrics[0].n_paired == 2
    assert not any(secret.encode() in p.read_bytes() for p in home.rglob("*") if p.is_file())


def test_the_tokens_of_a_streamed_answer_are_not_a_ranking(og):
    from opengrade.demo.chain import build_chain

    chain = build_chain()
    dataset = [{"input": "What does a failing assert raise?", "expected_doc_ids": ["assert"]}]
    result = og.evaluate_retrieval(dataset=dataset, retriever=lambda query: chain.stream(query))
    assert (len(result.items[0].documents), result.metrics["hit_at_k"]) == (3, 1)
