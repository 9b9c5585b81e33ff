"""A RAG service to run in a process of its own: `python traced_service.py HOW SOCKET STORE`."""

import random
import socket
import sys
import time

import uvicorn
from fastapi import FastAPI, Request
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from opentelemetry import propagate
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


class Search(BaseRetriever):
    def _get_relevant_documents(self, query):
        time.sleep(random.random() / 20)
        topic = query.split()[-1]
        return [
            Document(f"Note {n} on the subject of {topic}, at some length.", metadata={"id": id_})
            for n, id_ in enumerate(f"{topic}-{letter}" for letter in "abc")
        ]


class Model(BaseChatModel):
    _llm_type = "mock"

    def _generate(self, messages, *args, **options):
        time.sleep(random.random() / 20)
        topic = messages[-1].content.split()[-1]
        usage = {"input_tokens": 50, "output_tokens": len(topic), "total_tokens": 50 + len(topic)}
        reply = AIMessage(f"Here is all that we know of {topic}.", usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def first_two(documents):
    return "\n".join(document.page_content for document in documents[:2])


how, descriptor, store = sys.argv[1:]
provider, config, api = TracerProvider(), {}, FastAPI()
if how == "callback":
    from opengrade import Opengrade
    from opengrade.integrations.langchain import OpengradeCallbackHandler

    Opengrade().activate()
    config = {"callbacks": [OpengradeCallbackHandler()]}
else:
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    exporter = OTLPSpanExporter(f"{store}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=1500))
    LangChainInstrumentor().instrument(tracer_provider=provider)

prompt = ChatPromptTemplate.from_template("Notes:\n{context}\n\n{question}")
chain = {"context": Search() | first_two, "question": RunnablePassthrough()} | prompt | Model()


@api.middleware("http")
async def continue_trace(request: Request, call_next):
    """What OpenTelemetry's FastAPI instrumentation does."""
    outer = None if "untraced" in str(await request.body()) else propagate.extract(request.headers)
    with provider.get_tracer("service").start_as_current_span("POST /ask", outer):
        return await call_next(request)


@api.post("/ask")
def ask(body: dict):
    return {"answer": chain.invoke(body["question"], config).content, "sources": ["handbook.pdf"]}


uvicorn.Server(uvicorn.Config(api, log_level="error")).run([socket.socket(fileno=int(descriptor))])
