"""One question through each real SDK and bare client, whole and streamed.

Each is a function from a prompt to the reply's text, or a coroutine function.
"""

import json
import os

import httpx
import pytest

aiohttp = pytest.importorskip("aiohttp")
anthropic = pytest.importorskip("anthropic")
boto3 = pytest.importorskip("boto3")
genai = pytest.importorskip("google.genai")
ollama = pytest.importorskip("ollama")
openai = pytest.importorskip("openai")
requests = pytest.importorskip("requests")
urllib3 = pytest.importorskip("urllib3")

MODEL = "a-thinking-model"
COUNTED = {"stream": True, "stream_options": {"include_usage": True}}
CALLS, EMBEDDERS = {}, {}


def call(function):
    CALLS[function.__name__] = function
    return function


def embedder(function):
    EMBEDDERS[function.__name__] = function
    return function


def chat(prompt, **more):
    return {"model": MODEL, "messages": [{"role": "user", "content": prompt}], **more}


def url(path):
    return os.environ["OLLAMA_HOST"] + path


def deltas(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


@call
def openai_chat(prompt):
    return openai.OpenAI().chat.completions.create(**chat(prompt)).choices[0].message.content


@call
def openai_stream(prompt):
    return deltas(openai.OpenAI().chat.completions.create(**chat(prompt, **COUNTED)))


@call
async def openai_async_stream(prompt):
    async with openai.AsyncOpenAI() as client:
        chunks = await client.chat.completions.create(**chat(prompt, **COUNTED))
        return deltas([chunk async for chunk in chunks])


@call
def openai_completion(prompt):
    chunks = openai.OpenAI().completions.create(model=MODEL, prompt=prompt, **COUNTED)
    return "".join(chunk.choices[0].text for chunk in chunks if chunk.choices)


@call
def openai_responses(prompt):
    return openai.OpenAI().responses.create(model=MODEL, input=prompt).output_text


@call
def openai_responses_stream(prompt):
    with openai.OpenAI().responses.stream(model=MODEL, input=prompt) as stream:
        return stream.get_final_response().output_text


@call
def anthropic_whole(prompt):
    return anthropic.Anthropic().messages.create(**chat(prompt, max_tokens=99)).content[-1].text


@call
def anthropic_stream(prompt):
    with anthropic.Anthropic().messages.stream(**chat(prompt, max_tokens=99)) as stream:
        return "".join(stream.text_stream)


@call
def gemini_whole(prompt):
    with genai.Client() as client:
        return client.models.generate_content(model=MODEL, contents=prompt).text


@call
async def gemini_async_stream(prompt):
    client = genai.Client()
    async with client.aio as aio:
        chunks = await aio.models.generate_content_stream(model=MODEL, contents=prompt)
        return "".join([chunk.text or "" async for chunk in chunks])


@call
def ollama_chat(prompt):
    return ollama.Client().chat(**chat(prompt)).message.content


@call
def ollama_generate_stream(prompt):
    return "".join(part.response for part in ollama.Client().generate(MODEL, prompt, stream=True))


def converse(prompt):
    return {"modelId": MODEL, "messages": [{"role": "user", "content": [{"text": prompt}]}]}


@call
def bedrock_whole(prompt):
    reply = boto3.Session().client("bedrock-runtime").converse(**converse(prompt))
    return reply["output"]["message"]["content"][-1]["text"]


@call
def bedrock_stream(prompt):
    events = boto3.Session().client("bedrock-runtime").converse_stream(**converse(prompt))["stream"]
    return "".join(e.get("contentBlockDelta", {}).get("delta", {}).get("text", "") for e in events)


@call
def requests_compressed(prompt):
    reply = requests.post(url("/v1/chat/completions"), json=chat(prompt), timeout=30)
    assert reply.ok
    return reply.json()["choices"][0]["message"]["content"]


@call
def requests_left_open(prompt):
    """It stops reading at the last event, and keeps the reply."""
    requests_left_open.reply = requests.post(url("/api/chat"), json=chat(prompt), stream=True)
    text = ""
    for event in map(json.loads, requests_left_open.reply.iter_lines()):
        text += event["message"]["content"]
        if event["done"]:
            return text
    return None


@call
def urllib3_preloaded(prompt):
    reply = urllib3.request("POST", url("/api/chat"), json=chat(prompt, stream=False))
    return reply.json()["message"]["content"]


@call
async def aiohttp_compressed(prompt):
    async with aiohttp.ClientSession(url("")) as session:
        reply = await session.post("/api/chat", json=chat(prompt, stream=False))
        return (await reply.json())["message"]["content"]


@call
async def aiohttp_lines(prompt):
    body = json.dumps(chat(prompt))
    async with aiohttp.ClientSession() as session, session.post(url("/api/chat"), data=body) as r:
        return "".join([json.loads(line)["message"]["content"] async for line in r.content])


@embedder
def openai_embeddings(texts):
    rows = openai.OpenAI().embeddings.create(model="small", input=texts).data
    assert [row.index for row in rows] == list(range(len(texts)))
    return [row.embedding for row in rows]


@embedder
async def httpx_async_embeddings(texts):
    async with httpx.AsyncClient() as client:
        reply = await client.post(url("/v1/embeddings"), json={"model": "small", "input": texts})
    return [row["embedding"] for row in reply.json()["data"]]


@embedder
def gemini_embeddings(texts):
    with genai.Client() as client:
        reply = client.models.embed_content(model="gemini-embedding-001", contents=texts)
    return [row.values for row in reply.embeddings]


@embedder
def ollama_one_by_one(texts):
    client = ollama.Client()
    return [list(client.embeddings("small", text).embedding) for text in texts]


@embedder
def requests_embeddings(texts):
    reply = requests.post(url("/api/embed"), json={"model": "small", "input": texts}, timeout=30)
    return reply.json()["embeddings"]


@embedder
async def aiohttp_embeddings(texts):
    async with aiohttp.ClientSession() as session:
        reply = await session.post(url("/api/embed"), json={"model": "small", "input": texts})
        return (await reply.json())["embeddings"]
