"""The shapes of public RAG apps that are written around a chat window or a route."""

import json
import os
from dataclasses import dataclass
from functools import partial

import fastapi
from check import App
from fastapi.responses import StreamingResponse
from framework_apps import MODEL, PROMPT, WORDING, chroma, chunks, faiss, index, joined, llm
from langchain_classic.chains import RetrievalQA
from langchain_community.llms import Ollama
from langchain_community.vectorstores import FAISS
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_openai import OpenAIEmbeddings
from llama_index.llms.openai import OpenAI as LlamaOpenAI
from openai import AsyncOpenAI
from plain_apps import Asked, numpy_search, paragraphs, prompt, user, windows

import opengrade


def passages():
    """The chunks less the bare headings, which are too short for the provider's log to place."""
    return [chunk for chunk in chunks() if len(chunk.page_content) > 100]


def local_model():
    return Ollama(model="llama3", base_url=os.environ["OLLAMA_HOST"])


@App(own_search=True)
def contexts_before_reranking():
    """It returns all eight hits as bare strings, and shows the model three."""
    search, model = numpy_search(paragraphs(), OpenAIEmbeddings().embed_documents), llm()

    def run(query):
        found = [hit.text for hit in search(query, 8)]
        kept = "\n\n".join(sorted(found[:5], key=len)[:3])
        return {"answer": model.invoke(prompt(kept, query)).content, "contexts": found}

    return run


@App()
def answer_and_context_strings():
    """The question is the fourth parameter, and both members of the result are strings."""

    def respond(store, model, template, question, k=2):
        question = f"query: {question}"
        context = joined(store.similarity_search(question, k=k))
        messages = template.format_messages(context=context, question=question)
        return model.invoke(messages).content, context

    marked = [Document(f"passage: {d.page_content}", metadata=d.metadata) for d in passages()]
    return partial(respond, FAISS.from_documents(marked, OpenAIEmbeddings()), llm(), PROMPT)


@App()
def printed_list():
    """The list itself goes into a completion prompt, and the sources have no text field."""
    retriever = chroma().as_retriever()

    def rag(question: str):
        found = retriever.invoke(question)
        write = PromptTemplate.from_template(WORDING) | local_model() | StrOutputParser()
        cards = [{"title": d.page_content[:20], "description": d.page_content[20:]} for d in found]
        return {"answer": write.invoke({"context": found, "question": question}), "sources": cards}

    return rag


@App(own_search=True)
def mislabelled_growing_lines():
    """JSON Lines sent as an event stream. Each line has all the text so far."""
    api, search = fastapi.FastAPI(), numpy_search(windows())

    async def lines(question):
        notes, text = "\n".join(hit.text for hit in search(question, 3)), ""
        async with AsyncOpenAI() as client:
            async for chunk in await client.chat.completions.create(
                model=MODEL, messages=user(prompt(notes, question)), stream=True
            ):
                text += chunk.choices[0].delta.content or "" if chunk.choices else ""
                yield json.dumps({"part": text.strip()}) + "\n"

    @api.post("/ask")
    async def ask(asked: Asked):
        return StreamingResponse(lines(asked.question), media_type="text/event-stream")

    return opengrade.http(api, path="/ask")


@App()
def growing_engine_stream():
    """A chat window's callback, which yields all the text so far."""
    engine = index().as_query_engine(llm=LlamaOpenAI(MODEL), streaming=True)

    def predict(message, history):
        shown = ""
        for piece in engine.query(message).response_gen:
            shown += piece
            yield shown

    return predict


@App(chat=True)
def typed_out_words():
    """A whole reply is typed out word by word. Each hit is shown with a field of its metadata."""
    cases = [
        Document(d.page_content, metadata={**d.metadata, "answer": "Ask at the counter."})
        for d in chunks()
    ]
    store, model = FAISS.from_documents(cases, OpenAIEmbeddings()), llm()

    def respond(message, history):
        hits = store.similarity_search(message, k=4)
        notes = "\n\n".join(f"Case: {d.page_content}\nAdvice: {d.metadata['answer']}" for d in hits)
        earlier = "\n".join(turn["content"] for turn in history)
        shown = ""
        for word in model.invoke(prompt(f"{notes}\n\n{earlier}", message)).content.split():
            shown += f"{word} "
            yield shown

    return respond


@App()
def yielded_transcript():
    """It searches twice, and yields the window's list of pairs with the last one filled in."""
    retriever = chroma().as_retriever()
    chain = {"context": retriever, "question": RunnablePassthrough()} | PROMPT | local_model()

    def chat(message, history):
        retriever.invoke(message)
        history.append((message, ""))
        for piece in chain.stream(message):
            history[-1] = (message, history[-1][1] + piece)
            yield history

    return chat


@App(own_search=True)
def service_object():
    """An async method that returns a dataclass."""

    @dataclass
    class Outcome:
        answer: str
        related_documents: list[str]
        used_tokens: tuple[int, int]

    class Service:
        search = staticmethod(numpy_search(windows()))

        async def run(self, user_query: str) -> Outcome:
            hits = self.search(user_query, 3)
            messages = user(prompt("\n".join(hit.text for hit in hits), user_query))
            async with AsyncOpenAI() as client:
                reply = await client.chat.completions.create(model=MODEL, messages=messages)
            tokens = (reply.usage.prompt_tokens, reply.usage.completion_tokens)
            return Outcome(reply.choices[0].message.content, [hit.source for hit in hits], tokens)

    return Service().run


@App()
def first_hit_only():
    store, model = FAISS.from_documents(passages(), OpenAIEmbeddings()), local_model()
    return lambda question: model.invoke(
        prompt(store.similarity_search(question, k=1)[0].page_content, question)
    )


@App()
def markdown_with_sources():
    """A stock chain's answer is set in Markdown, above a list of its sources."""
    chain = RetrievalQA.from_chain_type(
        local_model(),
        retriever=faiss().as_retriever(),
        chain_type_kwargs={"prompt": PromptTemplate.from_template(WORDING)},
        return_source_documents=True,
    )

    def reply(user_question):
        result = chain.invoke(user_question)
        names = sorted({d.metadata["source"] for d in result["source_documents"]})
        return f"**Answer:**\n{result['result']}\n\n**Sources:**\n- " + "\n- ".join(names)

    return reply
