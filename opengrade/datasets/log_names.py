"""The names of the columns that an app filled in, ranked. To read another log, add its names."""

import re

from opengrade.datasets.spelling import folded

# For each of our names: first the names that mean nothing else, then those that mean it in a log.
_RANKED = {
    "answer": (
        """actual_output actual_answer actual_response response responses prediction predictions
        predicted_answer generated_answer generated_response model_output model_response
        model_answer llm_answer llm_response llm_output rag_answer rag_response bot_answer
        bot_response chatbot_answer chatbot_response ai_answer ai_response system_answer
        app_answer assistant_response""",
        "answer output outputs output_text reply completion generation final_answer",
    ),
    "documents": (
        """retrieval_context retrieved_context retrieved_contexts retrieved_docs
        retrieved_documents retrieved_chunks retrieved_passages retrieved_texts source_documents""",
        "contexts context documents docs chunks passages",
    ),
    "document_ids": (
        """retrieved_context_ids retrieved_doc_ids retrieved_ids retrieved_document_ids
        retrieved_chunk_ids retrieved_sources""",
        "sources",
    ),
    "tool_calls": ("", "tool_calls tools_called"),
    "error": ("", "error exception error_message"),
    "search_query": ("", "search_query rewritten_query"),
    "latency_ms": ("latency_ms response_time_ms duration_ms elapsed_ms execution_time_ms", ""),
    "latency_s": (
        """latency_s latency_sec latency_secs latency_seconds response_time_s response_time_sec
        response_time_seconds duration_s duration_seconds execution_time completion_time""",
        "",
    ),
    "latency": ("latency response_time", ""),
    "prompt_tokens": ("", "prompt_tokens input_tokens input_token_count"),
    "completion_tokens": ("", "completion_tokens output_tokens output_token_count"),
    "total_tokens": ("", "total_tokens"),
    "cost_usd": ("", "cost_usd token_cost total_cost"),
}
LOGGED = tuple(_RANKED)
_CLEAR = {ours: frozenset(ranks[0].split()) for ours, ranks in _RANKED.items()}
_MEANINGS = {
    name: (ours, rank)
    for ours, ranks in _RANKED.items()
    for rank, names in enumerate(ranks)
    for name in names.split()
}
_ANSWERS_AMONG_OUTPUTS = ("result", "content", "text", "message", "messages")
_OUTPUTS = re.compile(r"(outputs?\.)+")
_INPUTS = re.compile(r"inputs?\.")
_RESULT_OF_A_RUN = re.compile(r"feedback\..+|outputs\.[^.]+\.[^.]+|reference\..+")
_SCORES = ("faithfulness", "answer_relevancy", "context_precision", "context_recall")
_REACTION = re.compile(r"thumbs?(_.+)?|user_(feedback|rating)")

EARLIER_ANSWERS = _CLEAR["answer"]
EARLIER_RETRIEVALS = _CLEAR["documents"] | _CLEAR["document_ids"] | {"contexts"}
_MEASURES = _CLEAR["latency_ms"] | _CLEAR["latency_s"] | _CLEAR["latency"] | set(_SCORES)


def logged_meaning(name: str) -> tuple[str, tuple[bool, int]] | None:
    """Which of our names a log's column stands for, and its rank. Outputs rank before inputs."""
    prefix = _OUTPUTS.match(name) or _INPUTS.match(name)
    key = folded(name[prefix.end() :] if prefix else name)
    if name.endswith("(s)") and f"{key}_s" in _MEANINGS:  # seconds, and no plural
        key += "_s"
    is_output = is_among_outputs(name)
    found = ("answer", 2) if is_output and key in _ANSWERS_AMONG_OUTPUTS else _MEANINGS.get(key)
    return None if found is None else (found[0], (not is_output, found[1]))


def is_among_outputs(name: str) -> bool:
    """Whether a column is a member of `outputs`, such as `outputs.answer`."""
    return _OUTPUTS.match(name) is not None


def shows_a_run(name: str) -> bool:
    """Whether only a run of an app gives such a column: a latency, a score or a user's thumb."""
    key = folded(name)
    return key in _MEASURES or bool(_REACTION.fullmatch(key) or _RESULT_OF_A_RUN.fullmatch(name))
