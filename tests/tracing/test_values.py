import json
import pickle
import re
from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import FakeListChatModel, FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from openinference.semconv import trace as semconv

from opengrade.models import secrets
from opengrade.models.documents import Document
from opengrade.tracing.open_steps import OpenSteps
from opengrade.tracing.record import Message, ModelCall, RunRecord, Step
from opengrade.tracing.tracer import Tracer
from opengrade.tracing.values import MAX_VALUE_BYTES, safe_json, safe_text, snapshot
from tests.tracing.support import stored_spans

KEY = "sk-proj-A1b2C3d4E5f6G7h8I9j0"
PARTS = ["api_key", "apiKey", "API-KEY", "token", "secret", "password", "sig", "Cookie", "x1" * 16]
PARTS += ["Authorization", "credentials", "sk", "hf", "xai", "ghp", "pplx", "glpat", "gsk", "AIza"]
PARTS += ["og_0123abcd_", "github_pat", "lsv2", "tvly", "nvapi", "access_key", '":', "':", "Basic "]
PARTS += ["Bearer ", "://", *"-_=:@?&'\" \n"]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=7).map("".join)
SHAPED = st.tuples(*[st.sampled_from(["", *PARTS])] * 4).map(lambda p: "".join(p) + "x1" * 16)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(TEXTS, TEXTS | SHAPED)
def test_the_quick_check_for_keys_misses_nothing_that_the_full_one_hides(name, text):
    full = re.sub(secrets._SECRET_TEXT, secrets._replacement, text)
    assert safe_text(text) == full
    assert json.loads(safe_json({name: text})) == secrets.scrub({name: text})


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ann:p@{}@db/evals",
        "redis://:{}@cache",
        "host=db password=a!{} port=1",
        "PGPASSWORD={}",
        "{{'password': '{}'}}",
        '{{"client_secret": "{}"}}',
        "Client(token='{}')",
        "Authorization: Basic {}",
        "aws_secret_access_key={}",
        "Ocp-Apim-Subscription-Key: {}",
        "og_0123abcd_{0}{0}",
        "github_pat_{}",
        "lsv2_pt_{}",
        "xoxb-1234-{}",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
        "Cookie: session={}",
        "Server=db;Pwd={{a;{}}};",
        'password = "a b;{}"',
        "password: {}",
        "https://{}@github.com/shop/app.git",
        "-----BEGIN EC PRIVATE KEY-----\n{0}\n{0}",
    ],
)
def test_a_credential_inside_text_is_hidden(form):
    secret = "a1B2c3D4e5F6g7H8i9J0k"
    text = form.format(secret)
    assert secret not in safe_text(text) + safe_json({"error": text})


@pytest.mark.parametrize(
    "value",
    [
        "https://example.com?email=ann@example.com",
        '{"site":"https://example.com","mail":"ann@example.com"}',
        "Reset your password: click here. Basic plans have none.",
        "Tokenizer(eos_token='</s>')",
        "OpenAI(api_key=os.environ['KEY']), or api_key='YOUR_API_KEY'. api_key: the key to use.",
        "ssh://git@example.com/shop PWD=/home/ann sk-learn-pipeline-v2-docs",
        "https://example.com/browse?key=SHOP-12&sort_key=name",
        "Authorization: Token required. It begins -----BEGIN PRIVATE KEY----- and ends.",
        {"doc_key": "3f2b8c1e-9a4d-4e7f-8b21-5c6d7e8f9a0b"},
        {"index_key": "wiki-2024-01-chunks-512-v2", "max_tokens": 5},
    ],
)
def test_what_only_looks_like_a_credential_stays(value):
    assert secrets.scrub(value) == value


@pytest.mark.parametrize("letter", ["a", "长", "😀"])
@pytest.mark.parametrize("wrap", [str, lambda text: {"text": text}])
def test_a_long_value_is_cut_and_says_so(og, letter, wrap):
    with og.span("long", input=wrap(letter * 40_000)):
        pass
    attributes = stored_spans(og)[0].attributes
    assert MAX_VALUE_BYTES - 4 < len(attributes["input.value"].encode()) <= MAX_VALUE_BYTES
    assert attributes["input.value"].endswith(f"{letter}… [cut]")
    assert attributes["input.mime_type"] == "text/plain"


def test_a_key_across_the_cut_is_hidden():
    assert "sk-proj" not in safe_text("a" * (MAX_VALUE_BYTES - 25) + f" {KEY} " + "b" * 5000)


def test_odd_values_cost_neither_the_span_nor_its_neighbours(og):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    odd = [loop, Hostile(), "\ud800", "a\0b", b"\xff", 2**80, float("nan"), np.ones(2), {1: {2}}]
    for value in odd:
        with og.span("odd \ud800", input=value, attributes={"value": value, "\ud800": 1}):
            og.set_retrieval_documents([{"id": "a", "text": "\ud800", "metadata": {"v": value}}])
    spans = stored_spans(og)
    assert len(spans) == len(odd)
    assert all("input.value" in span.attributes for span in spans)


def test_a_snapshot_of_a_huge_value_shares_it():
    rows = [[0] * 1000] * 1000
    assert snapshot(rows)[0] is rows[0]


def full_record():
    root = Step(RunRecord(), None, "LLM", "model")
    root.input = root.output = root.query = "text"
    root.documents = [Document("a", "text", 0.5, {"page": 1})]
    message = Message("assistant", "text", [("search", {"q": "text"})])
    root.call = ModelCall([message], message, "m", "p", {"temperature": 0}, 1, 2, 3, 4, 5, 6)
    reranker = root.child("RERANKER", "rerank")
    reranker.query, reranker.documents, reranker.input_documents = "q", *[root.documents] * 2
    return root.record


def test_every_attribute_name_is_one_of_openinference():
    groups = [group for name, group in vars(semconv).items() if name.endswith("Attributes")]
    known = {name for group in groups for name in vars(group).values() if isinstance(name, str)}
    names = {name for span in Tracer().spans_of(full_record()) for name in span.attributes}
    parts = {part for name in names for part in name.split(".0.")}
    assert len(parts) > 25
    assert parts - known == {"opengrade.retrieval.query"}


def test_a_records_spans_are_closed_linked_and_picklable():
    root, child = pickle.loads(pickle.dumps(Tracer().spans_of(full_record())))
    assert (child.trace_id, child.parent_id) == (root.trace_id, root.span_id)
    assert child.end_ns >= child.start_ns


def test_the_oldest_open_steps_are_ended_when_the_table_is_full():
    ended, table = [], OpenSteps(limit=100)
    for key in range(1000):
        table.add(key, Step(RunRecord(ended.append), None, "CHAIN", str(key)))
    assert len(table) <= 100
    assert [int(step.name) for step in ended] == list(range(1000 - len(table)))
    assert ended[0].error.startswith("Abandoned")


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("Authorization: Token madeUp1234567890abcdef1234", id="Token"),
        pytest.param("authorization: bearer madeUp1234567890abcdef", id="lower-case bearer"),
        pytest.param("https://example.com/a.pdf?X-Amz-Signature=madeUp1234567890abcdef", id="S3"),
        pytest.param("Driver=x;Uid=app;Pwd=madeUp123;", id="ODBC"),
        pytest.param("-----BEGIN PRIVATE KEY-----\nmadeUp12\n-----END PRIVATE KEY-----", id="PEM"),
    ],
)
def test_a_credential_in_a_common_form_is_hidden_in_a_span(og, text):
    with og.span("connect", input=text):
        pass
    og.flush()
    assert "madeUp" not in og.traces(limit=1)[0].spans[0].attributes["input.value"]


def llm_span_of(og, provider):
    class Model(FakeListChatModel):
        def _get_ls_params(self, *args, **kwargs):
            return {"ls_provider": provider, "ls_model_name": "small", "ls_model_type": "chat"}

    og.instrument()
    Model(responses=["Yes."]).invoke("Refunds?")
    og.flush()
    return og.traces(limit=1)[0].spans[0].attributes


def test_an_llm_span_names_its_system(og):
    """https://github.com/Arize-ai/openinference/blob/main/spec/llm_spans.md"""
    assert llm_span_of(og, "openai").get("llm.system") == "openai"


@pytest.mark.parametrize(("given", "name"), [("google_genai", "google"), ("amazon_bedrock", "aws")])
def test_an_llm_span_gives_its_provider_the_well_known_name(og, given, name):
    """https://github.com/Arize-ai/openinference/blob/main/spec/semantic_conventions.md"""
    assert llm_span_of(og, given).get("llm.provider") == name


def test_an_llm_span_counts_anthropics_cache_writes(og):
    """ChatAnthropic moves them from `cache_creation` to a key that names their lifetime."""
    details = {"cache_read": 0, "cache_creation": 0, "ephemeral_5m_input_tokens": 900}
    usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020}
    reply = AIMessage("Yes.", usage_metadata=usage | {"input_token_details": details})
    og.instrument()
    FakeMessagesListChatModel(responses=[reply]).invoke("Refunds?")
    og.flush()
    attributes = og.traces(limit=1)[0].spans[0].attributes
    assert attributes.get("llm.token_count.prompt_details.cache_write") == 900


class Counted:
    converted = 0

    def __repr__(self):
        Counted.converted += 1
        return "counted"


@pytest.mark.parametrize("gather", [list, set, deque, np.array, lambda many: dict(enumerate(many))])
def test_only_the_start_of_a_large_value_is_converted(gather):
    value, Counted.converted = gather([Counted() for _ in range(100_000)]), 0
    assert safe_json({"index": value}).endswith("… [cut]")
    assert Counted.converted < 40_000


@pytest.mark.parametrize("shape", [(3,), (), (0, 2), (20_000,), (1, 20_000), (300, 40, 2)])
def test_an_array_is_written_as_the_start_of_its_list(shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    whole, text = json.dumps(array.tolist(), separators=(",", ":")), safe_json(array)
    assert text == whole or (whole.startswith(text.removesuffix("… [cut]")) and len(text) > 32_000)


TEXTS = st.lists(st.sampled_from([*PARTS, KEY, "word " * 60]), max_size=4).map("".join)
NESTED = st.recursive(
    TEXTS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3)
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(NESTED)
def test_json_hides_all_that_scrubbing_its_value_would(value):
    assert json.loads(safe_json(value)) == secrets.scrub(value)


class Quoting:
    def __repr__(self):
        return f"Client({KEY})"


@pytest.mark.parametrize("odd", [Quoting(), KEY.encode(), {KEY}, {1: KEY}, np.str_(KEY)])
def test_a_credential_is_hidden_in_text_that_appears_only_on_conversion(odd):
    assert KEY not in safe_json({"plain": "text", "odd": [odd]})
