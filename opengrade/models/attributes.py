"""The names of span attributes: OpenInference's under shorter names, and Opengrade's own."""

from openinference.semconv.trace import (
    DocumentAttributes,
    EmbeddingAttributes,
    MessageAttributes,
    MessageContentAttributes,
    OpenInferenceMimeTypeValues,
    RerankerAttributes,
    SpanAttributes,
    ToolCallAttributes,
)

KIND = SpanAttributes.OPENINFERENCE_SPAN_KIND
USER_ID = SpanAttributes.USER_ID
SESSION_ID = SpanAttributes.SESSION_ID
USER_IDS = (USER_ID, "enduser.id", "traceloop.association.properties.user_id")
"""The names that a user's id goes by, in OpenInference, OpenTelemetry and OpenLLMetry."""
SESSION_IDS = (SESSION_ID, "gen_ai.conversation.id", "traceloop.association.properties.session_id")
TAGS = SpanAttributes.TAG_TAGS
METADATA = SpanAttributes.METADATA
TOOL_NAME = SpanAttributes.TOOL_NAME
TOOL_DESCRIPTION = SpanAttributes.TOOL_DESCRIPTION

INPUT = SpanAttributes.INPUT_VALUE
INPUT_TYPE = SpanAttributes.INPUT_MIME_TYPE
OUTPUT = SpanAttributes.OUTPUT_VALUE
OUTPUT_TYPE = SpanAttributes.OUTPUT_MIME_TYPE
TEXT: str = OpenInferenceMimeTypeValues.TEXT.value
JSON: str = OpenInferenceMimeTypeValues.JSON.value

MODEL = SpanAttributes.LLM_MODEL_NAME
PROVIDER = SpanAttributes.LLM_PROVIDER
SYSTEM = SpanAttributes.LLM_SYSTEM
PARAMETERS = SpanAttributes.LLM_INVOCATION_PARAMETERS
PROMPTS = SpanAttributes.LLM_PROMPTS
COST = SpanAttributes.LLM_COST_TOTAL
TOKEN_COUNTS = {
    "prompt_tokens": SpanAttributes.LLM_TOKEN_COUNT_PROMPT,
    "completion_tokens": SpanAttributes.LLM_TOKEN_COUNT_COMPLETION,
    "total_tokens": SpanAttributes.LLM_TOKEN_COUNT_TOTAL,
    "cache_read_tokens": SpanAttributes.LLM_TOKEN_COUNT_PROMPT_DETAILS_CACHE_READ,
    "cache_write_tokens": SpanAttributes.LLM_TOKEN_COUNT_PROMPT_DETAILS_CACHE_WRITE,
    "reasoning_tokens": SpanAttributes.LLM_TOKEN_COUNT_COMPLETION_DETAILS_REASONING,
}
"""By the field of a model call that each holds."""
# OpenTelemetry's package marks its constants for these as moved, so they are spelled out here.
_GEN_AI_COUNTS = {
    "prompt_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "completion_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "total_tokens": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
    ),
    "reasoning_tokens": ("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
}
USAGE = {field: (name, *_GEN_AI_COUNTS[field]) for field, name in TOKEN_COUNTS.items()} | {
    "cost_usd": (COST, "llm.cost", "gen_ai.usage.cost")
}
"""Every name that each figure is read from."""

INPUT_MESSAGES = SpanAttributes.LLM_INPUT_MESSAGES
OUTPUT_MESSAGES = SpanAttributes.LLM_OUTPUT_MESSAGES
MESSAGE_ROLE = MessageAttributes.MESSAGE_ROLE
MESSAGE_CONTENT = MessageAttributes.MESSAGE_CONTENT
MESSAGE_PARTS = MessageAttributes.MESSAGE_CONTENTS
PART_TYPE = MessageContentAttributes.MESSAGE_CONTENT_TYPE
PART_TEXT = MessageContentAttributes.MESSAGE_CONTENT_TEXT
TOOL_CALLS = MessageAttributes.MESSAGE_TOOL_CALLS
TOOL_RESULT_ID = MessageAttributes.MESSAGE_TOOL_CALL_ID
TOOL_RESULT_FAILED = "message.is_error"
TOOL_CALL_ID = ToolCallAttributes.TOOL_CALL_ID
TOOL_CALL_NAME = ToolCallAttributes.TOOL_CALL_FUNCTION_NAME
TOOL_CALL_ARGUMENTS = ToolCallAttributes.TOOL_CALL_FUNCTION_ARGUMENTS_JSON

DOCUMENTS = SpanAttributes.RETRIEVAL_DOCUMENTS
DOCUMENT_ID = DocumentAttributes.DOCUMENT_ID
DOCUMENT_CONTENT = DocumentAttributes.DOCUMENT_CONTENT
DOCUMENT_SCORE = DocumentAttributes.DOCUMENT_SCORE
DOCUMENT_METADATA = DocumentAttributes.DOCUMENT_METADATA
RERANKER_INPUT = RerankerAttributes.RERANKER_INPUT_DOCUMENTS
RERANKER_OUTPUT = RerankerAttributes.RERANKER_OUTPUT_DOCUMENTS
RERANKER_QUERY = RerankerAttributes.RERANKER_QUERY
RERANKER_MODEL = RerankerAttributes.RERANKER_MODEL_NAME
EMBEDDINGS = SpanAttributes.EMBEDDING_EMBEDDINGS
EMBEDDING_TEXT = EmbeddingAttributes.EMBEDDING_TEXT
EMBEDDING_MODEL = SpanAttributes.EMBEDDING_MODEL_NAME

EXPERIMENT_ID = "opengrade.experiment_id"
DATASET_ITEM_ID = "opengrade.dataset_item_id"
REPEAT = "opengrade.repeat"
RETRIEVAL_QUERY = "opengrade.retrieval.query"
QUERY_DECLARED_AT = "opengrade.retrieval.query_declared_at"
"""When `set_search_query` was called, in nanoseconds. The last call in a trace wins."""
DOCUMENTS_DECLARED_AT = "opengrade.retrieval.documents_declared_at"
"""The same for `set_retrieval_documents`."""
ALL_DOCUMENTS = "opengrade.retrieval.all_documents"
"""A declared list in full, where some of its documents have no id."""
NO_DOCUMENTS = "opengrade.retrieval.no_documents"
"""The step's list was empty, which OpenInference can't tell from its having none."""
INPUT_DOCUMENTS = "opengrade.input_documents"
"""The documents that an answer step was given."""
NO_INPUT_DOCUMENTS = "opengrade.no_input_documents"
ANSWER_STEP = "opengrade.answer_step"
"""On the first span of a run: the name that `answer_step=` gave."""
SERVICE_REQUEST = "opengrade.service_request"
"""On the span of a request whose `traceparent` a service may continue."""
RETURNED_LIST = "opengrade.returned_list"
"""On the span of the sources that a service's reply listed."""
WHOLE_INPUT = "opengrade.input.whole"
"""On a call's outermost span whose input was cut: more of it, as JSON, for making a test case."""
HISTORY = "opengrade.history"
"""The earlier turns that an app took from its own memory, as JSON."""
IS_OUTERMOST = "opengrade.outermost"
"""On a span whose parent is another program's, and may never come to the store."""
RUN_ID = "opengrade.run_id"
"""A framework's own id for the call, in hex, where that is not the trace's id."""
ANSWERS = "opengrade.answers"
REASONING = "opengrade.reasoning"
"""A model's thinking, which its output message leaves out."""
PRICED_COST = "opengrade.cost.from_prices"
EMBEDDING_TOKENS = "opengrade.embedding.token_count"
"""Apart from OpenInference's counts, which are summed as a model's."""
ON_THE_WIRE = "opengrade.on_the_wire"
"""The call's request and reply were seen, so its counts are the provider's own."""
REPLAYED = "opengrade.replayed"
"""The call was answered from the cache."""
REDACTED = "opengrade.redacted"
"""The span shows only a part of its prompt, or of its documents."""
