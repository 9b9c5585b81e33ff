"""Sweep chunk size, overlap and top_k against one set of quotes.

    pip install bm25s langchain-text-splitters
    python examples/chunk_sweep.py [QUESTIONS FOLDER]

QUESTIONS is a test set with quotes as gold, and FOLDER holds the text files that they come from.
With neither, a small made-up handbook is used. Chunk ids change with every size; quotes don't.
"""

import argparse
import re
from functools import cache
from pathlib import Path

import bm25s
from langchain_text_splitters import RecursiveCharacterTextSplitter

from opengrade import Opengrade

K = 3
HANDBOOK = """\
You may send back any unused item. Returns are accepted for 45 days after delivery, and for 60 \
days if the order was placed in December. Print the label from your account. Refunds are paid to \
the original card within five working days of the parcel reaching our warehouse. Helmets and \
opened tubes of sealant cannot be returned, for reasons of safety.

Orders leave the warehouse on weekdays. Delivery is free for orders above 80 euros; smaller \
orders cost 6 euros to ship. Complete bicycles travel by freight, and the carrier phones a day \
ahead to agree on a time. We ship to every country of the European Union, but not to islands \
without a road link. A parcel that nobody collects comes back to us after ten days.

Every frame is tested before it is painted. The warranty on a steel frame lasts for as long as \
the first owner keeps it, while carbon frames are covered for six years. Batteries are replaced \
free of charge if they fall below 70% of their capacity within two years. Damage from racing or \
from jumps is not covered. Keep the receipt, since the workshop will ask for it.

The workshop takes bookings by phone and online. The first service is free if you book it within \
four months of buying the bicycle. Customers whose repair takes more than two days may borrow a \
bicycle against a deposit of 50 euros. We also repair other makers' bicycles, except those with \
a motor. Parts that we take out are kept for a week in case you want them back.

Gift cards are sold in the shop and online. A gift card stays valid for three years and can be \
spent in several purchases. Students get a tenth off accessories when they show a current card at \
the till. Discounts cannot be combined. Bicycles above 900 euros can be paid for in twelve \
monthly instalments with no interest."""
QUOTES = {
    "How long are returns accepted?": "Returns are accepted for 45 days after delivery, and for "
    "60 days if the order was placed in December.",
    "When do I get my money back on my card?": "Refunds are paid to the original card within five "
    "working days of the parcel reaching our warehouse.",
    "What does delivery cost?": "Delivery is free for orders above 80 euros; smaller orders cost "
    "6 euros to ship.",
    "How long is the warranty on a frame?": "The warranty on a steel frame lasts for as long as "
    "the first owner keeps it, while carbon frames are covered for six years.",
    "Will you replace weak batteries?": "Batteries are replaced free of charge if they fall below "
    "70% of their capacity within two years.",
    "Can I ride something else during a repair?": "Customers whose repair takes more than two "
    "days may borrow a bicycle against a deposit of 50 euros.",
    "Does a gift card expire?": "A gift card stays valid for three years",
    "Can I pay in instalments?": "Bicycles above 900 euros can be paid for in twelve monthly "
    "instalments with no interest.",
}


def words(text):
    return re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", text.lower())


def sweep(questions, texts, sizes):
    @cache
    def index(chunk_size, overlap):
        splitter = RecursiveCharacterTextSplitter(
            chunk_size=chunk_size, chunk_overlap=int(chunk_size * overlap)
        )
        chunks = splitter.create_documents(texts)
        bm25 = bm25s.BM25()
        bm25.index([words(chunk.page_content) for chunk in chunks], show_progress=False)
        return chunks, bm25

    def build(params):
        # Configurations that differ only in top_k share one index.
        chunks, bm25 = index(params["chunk_size"], params["overlap"])
        top_k = min(params["top_k"], len(chunks))

        def retrieve(query):
            [best], _ = bm25.retrieve([words(query)], k=top_k, show_progress=False)
            return [chunks[position] for position in best]

        return retrieve

    return Opengrade().sweep(
        name="chunking",
        dataset=questions,
        retriever=build,
        grid={"chunk_size": sizes, "overlap": [0, 0.25], "top_k": [1, K]},
        metrics=["recall_at_k", "mrr", "evidence_share"],
        k=K,
        early_stop=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("questions", type=Path, nargs="?")
    parser.add_argument("folder", type=Path, nargs="?")
    given = parser.parse_args()
    if given.folder:
        texts = [path.read_text("utf-8") for path in sorted(given.folder.iterdir())]
        result = sweep(given.questions, texts, sizes=[200, 500, 1500])
    elif given.questions:
        parser.error("give the folder of texts too")
    else:
        rows = [{"input": text, "expected_passages": [quote]} for text, quote in QUOTES.items()]
        result = sweep(rows, [HANDBOOK], sizes=[60, 150, 400])
    print(result.summary())
