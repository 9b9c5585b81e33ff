"""Find the turn at which a chat assistant's memory gives out.

    python examples/conversation.py

It runs offline: the assistant looks up words, and asks no model. Put in your own.
"""

from collections import defaultdict, deque

from opengrade import Opengrade, set_retrieval_documents, set_search_query

PRODUCTS = ["laptop", "phone", "camera", "monitor", "printer", "router", "tablet", "watch"]
TOPICS = ["price", "weight", "warranty"]
PAGES = {f"{p} {t}": f"Here is the {t} of the {p}." for p in PRODUCTS for t in TOPICS}


def conversation(product):
    first = {"input": f"What price has the {product}?", "expected_doc_ids": [f"{product} price"]}
    follow_ups = [
        {
            "input": f"And its {topic}?",
            "standalone_question": f"And the {topic} of the {product}?",
            "expected_doc_ids": [f"{product} {topic}"],
        }
        for topic in TOPICS[1:]
    ]
    return {"id": product, "turns": [first, *follow_ups]}


def assistant(questions_remembered):
    sessions = defaultdict(lambda: deque(maxlen=questions_remembered))

    def ask(question, session_id):
        heard = " ".join([*sessions[session_id], question])
        sessions[session_id].append(question)
        words = [p for p in PRODUCTS if p in heard] + [t for t in TOPICS if t in question]
        query = " ".join(words)
        set_search_query(query)
        set_retrieval_documents([{"id": query, "text": PAGES[query]}] if query in PAGES else [])
        return PAGES.get(query, "Which product do you mean?")

    return ask


og = Opengrade()
chats = [conversation(product) for product in PRODUCTS]
before = og.evaluate(dataset=chats, task=assistant(1), metrics=["hit@1"], name="short memory")
print(before.summary())
after = og.evaluate(dataset=chats, task=assistant(10), metrics=["hit@1"], baseline=before)
print(after.summary())
