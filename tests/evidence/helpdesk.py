"""A help desk's pages, questions, search and model."""

from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.retrievers import BaseRetriever

PAGES = {
    "refunds": "We refund any order within thirty days of delivery.",
    "shipping": "Standard parcels reach most addresses in five working days.",
    "warranty": "Every lamp carries a guarantee against faults for two years.",
    "gifts": "Vouchers never expire, and can be spent in any of our shops.",
}
ROWS = [{"input": f"Tell me about {id_}", "expected_doc_ids": [id_]} for id_ in PAGES]


class Search(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document(text, id=id_) for id_, text in PAGES.items() if id_ in query]


def ask(prompt, reply="It depends on the order."):
    return FakeListChatModel(responses=[reply]).invoke(prompt).content
