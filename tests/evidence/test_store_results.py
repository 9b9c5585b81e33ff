"""Documents are read as vector stores return them, and a text that can't be found is an error."""

from types import SimpleNamespace

import pytest

import opengrade

pytestmark = pytest.mark.usefixtures("quiet")

REFUNDS, SHIPPING = "We refund any order within 30 days.", "Standard shipping takes five days."
ROWS = [{"input": "How do refunds work?", "expected_doc_ids": ["refunds"]}]
ELASTIC = {"hits": {"hits": [{"_id": "refunds", "_score": 2.5, "_source": {"body": REFUNDS}}]}}
RECORD = {"_id": "refunds", "_score": 0.5, "fields": {"chunk_text": REFUNDS}}


def chroma():
    chromadb = pytest.importorskip("chromadb")
    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    table = client.get_or_create_collection("results")
    table.upsert(["refunds", "shipping"], [[1, 0], [0, 1]], documents=[REFUNDS, SHIPPING])
    return table


def qdrant():
    qdrant_client = pytest.importorskip("qdrant_client")
    client = qdrant_client.QdrantClient(":memory:")
    client.create_collection("a", qdrant_client.models.VectorParams(size=2, distance="Dot"))
    client.upload_collection("a", [[1.0, 0.0]], [{"text": REFUNDS, "source": "refunds"}], ids=[7])
    return client.query_points("a", [1.0, 0.0])


REPLIES = {
    "Chroma's query": lambda: chroma().query([[1, 0]], n_results=1),
    "Chroma's get": lambda: chroma().get(["refunds"]),
    "Qdrant's reply": qdrant,
    "Qdrant's points": lambda: qdrant().points,
    "Pinecone's matches": lambda: {"matches": [{"id": "refunds", "metadata": {"text": REFUNDS}}]},
    "Pinecone's objects": lambda: [SimpleNamespace(id="refunds", metadata={"text": REFUNDS})],
    "Pinecone's records": lambda: {"result": {"hits": [RECORD]}},
    "Elasticsearch's reply": lambda: SimpleNamespace(body=ELASTIC),
    "Elasticsearch's hits": lambda: ELASTIC["hits"]["hits"],
    "a title beside it": lambda: [{"id": "refunds", "title": SHIPPING, "abstract": REFUNDS}],
}


def declaring(og, found):
    def app(item):
        opengrade.set_retrieval_documents(found)
        return REFUNDS

    return og.evaluate(dataset=ROWS, task=app, metrics=["hit@1", "context_overlap"]).items[0]


@pytest.mark.parametrize("name", REPLIES)
def test_a_store_s_reply_gives_ids_and_texts(og, name):
    found = REPLIES[name]()
    run = declaring(og, found)
    assert [(one["id"], one["text"]) for one in run.documents] == [("refunds", REFUNDS)]
    assert run.scores == {"hit@1": 1, "context_overlap": 1}
    searched = og.evaluate_retrieval(dataset=ROWS, retriever=lambda query: found)
    assert searched.items[0].documents == run.documents


@pytest.mark.parametrize(
    "found",
    [
        pytest.param([[REFUNDS, SHIPPING]], id="Chroma"),
        pytest.param([{"id": "a", "metadata": {"text": REFUNDS}}], id="Pinecone"),
        pytest.param([{"id": "a", "payload": {"text": REFUNDS}}], id="Qdrant"),
        pytest.param([{"id": "a", "snippet": REFUNDS}], id="own key"),
    ],
)
def test_the_results_of_a_vector_store_are_read_or_refused_but_never_scored_as_empty(og, found):
    run = declaring(og, found)
    assert run.error or run.scores.get("context_overlap") in (1, None)


def test_a_text_that_could_be_either_field_is_an_error_and_the_id_still_scores(og):
    run = declaring(og, [{"id": "refunds", "summary": SHIPPING, "abstract": REFUNDS}])
    assert run.scores["hit@1"] == 1
    assert "may be any of ['summary', 'abstract']" in run.metric_errors["context_overlap"]
