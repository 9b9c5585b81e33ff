"""One chat app, written three ways, into which faults of memory and rewriting can be planted.

Its model is a mock that resolves "it" to the first product that the conversation named.
"""

import re
from collections import defaultdict

import pytest

import opengrade

PRODUCTS = ["kettle", "bicycle", "telescope"]
FACTS = {"general": "Ask us anything about the price or warranty of a product."} | {
    f"{product}-{topic}": f"The {topic} of the {product} is given on page {product}{topic}."
    for product in PRODUCTS
    for topic in ("price", "warranty")
}
CONVERSATIONS = [
    {
        "id": product,
        "turns": [
            {"input": f"What price has the {product}?", "expected_doc_ids": [f"{product}-price"]},
            {
                "input": "What warranty has it?",
                "standalone_question": f"What warranty has the {product}?",
                "expected_doc_ids": [f"{product}-warranty"],
            },
        ],
    }
    for product in PRODUCTS
]
REWRITE = "Rewrite.\n{chat_history}\nLast: {question}"
DEAF_REWRITE = "Rewrite.\nLast: {question}"


def search(query):
    return [id_ for id_ in FACTS if all(word in query for word in id_.split("-"))] or ["general"]


def serve_model(endpoint):
    def reply(request):
        prompt = "\n".join(str(message["content"]) for message in request["messages"])
        if "Rewrite." not in prompt:
            return endpoint.completion(
                f"See this: {next(f for f in FACTS.values() if f in prompt)}"
            )
        named = re.search("|".join(PRODUCTS), prompt)
        question = prompt.rpartition("Last: ")[2]
        return endpoint.completion(
            question.replace(" it", f" the {named[0]}") if named else question
        )

    endpoint.reply = reply


def plain_loop(url, fault):
    client = pytest.importorskip("openai").OpenAI(base_url=url, api_key="none")
    sessions = defaultdict(list)

    def model(prompt):
        messages = [{"role": "user", "content": prompt}]
        return (
            client.chat.completions.create(model="m", messages=messages).choices[0].message.content
        )

    def ask(question, session_id):
        memory = [] if fault == "forgets" else sessions["all" if fault == "shared" else session_id]
        template = DEAF_REWRITE if fault == "deaf" else REWRITE
        query = model(template.format(chat_history="\n".join(memory), question=question))
        with opengrade.span("search", kind="RETRIEVER", input=query):
            found = [{"id": id_, "text": FACTS[id_]} for id_ in search(query)]
            opengrade.set_retrieval_documents(found)
        answer = model(f"{found[0]['text']}\n{query}")
        memory += [question, answer]
        return answer

    return ask


def langchain_chain(url, fault):
    model = pytest.importorskip("langchain_openai").ChatOpenAI(base_url=url, api_key="none")
    from langchain_core.chat_history import InMemoryChatMessageHistory
    from langchain_core.documents import Document
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import PromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables.history import RunnableWithMessageHistory

    class Search(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [Document(FACTS[id_], id=id_) for id_ in search(query)]

    sessions = defaultdict(InMemoryChatMessageHistory)

    def session(session_id):
        if fault == "forgets":
            return InMemoryChatMessageHistory()
        return sessions["all" if fault == "shared" else session_id]

    rewrite = PromptTemplate.from_template(DEAF_REWRITE if fault == "deaf" else REWRITE)
    chain = rewrite | model | StrOutputParser() | Search()
    chain = chain | (lambda found: found[0].page_content) | model | StrOutputParser()
    return RunnableWithMessageHistory(
        chain, session, input_messages_key="question", history_messages_key="chat_history"
    )


def llama_index_engine(url, fault):
    llm = pytest.importorskip("llama_index.llms.openai").OpenAI
    from llama_index.core.chat_engine import CondensePlusContextChatEngine
    from llama_index.core.memory import ChatMemoryBuffer
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, TextNode

    class Search(BaseRetriever):
        def _retrieve(self, query):
            nodes = [TextNode(id_=id_, text=FACTS[id_]) for id_ in search(query.query_str)]
            return [NodeWithScore(node=node, score=1) for node in nodes]

    everyones = []

    class Shared(ChatMemoryBuffer):
        def put(self, message):
            everyones.append(message)

        def get(self, *args, **kwargs):
            return list(everyones)

    class Forgetful(ChatMemoryBuffer):
        def get(self, *args, **kwargs):
            return []

    memory = {"shared": Shared, "forgets": Forgetful}.get(fault, ChatMemoryBuffer)
    return CondensePlusContextChatEngine.from_defaults(
        Search(),
        llm=llm(model="gpt-4o-mini", api_base=url, api_key="none"),
        memory=memory(token_limit=3000, tokenizer_fn=str.split),
        condense_prompt=DEAF_REWRITE if fault == "deaf" else REWRITE,
    )


def counting(question, history):
    """Answers with all that was said before, or fails when told to."""
    if question == "crash":
        raise ValueError("It broke.")
    return f"{question}({','.join(turn['content'] for turn in history)})"


def dying(question, history):
    """Ends its process when told to."""
    import os

    return os._exit(1) if question == "crash" else counting(question, history)
