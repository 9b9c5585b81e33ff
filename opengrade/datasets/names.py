"""The column names in common use, ranked. To read another tool's files, add its names here."""

import re
from functools import lru_cache

from opengrade.datasets.log_names import EARLIER_ANSWERS, EARLIER_RETRIEVALS
from opengrade.datasets.spelling import folded

# For each of our names: first itself, then names that mean nothing else, then names that often do.
# A better rank wins; two columns of one rank are a question for the user.
_RANKED = {
    "input": (
        """question questions query queries user_input user_query user_question question_text
        query_text test_question test_query eval_question""",
        """inputs input_text prompt user_prompt user_message request messages vars q inquiry
        instruction problem""",
    ),
    "expected_output": (
        """expected_answer expected_answers expected_outputs expected_response expected_result
        expected ground_truth ground_truths groundtruth ground_truth_answer ground_truth_answers
        gt_answer reference references reference_answer reference_answers reference_output
        reference_outputs reference_response gold_answer gold_answers golden_answer golden_answers
        correct_answer correct_answers ideal ideal_answer acceptable_answers true_answer
        accepted_answers possible_answers best_answer target_answer gold_response golden_response
        ideal_response generation_gt""",
        """answer answers output outputs output_text output_response output_message outputs_message
        output_messages outputs_messages target targets gold truth expected_equals a""",
    ),
    "expected_doc_ids": (
        """expected_doc_id expected_ids expected_docs expected_document_ids expected_source
        expected_sources relevant_docs relevant_ids relevant_doc_id relevant_doc_ids
        relevant_document_ids gold_ids gold_doc_id gold_doc_ids reference_context_ids
        reference_doc_ids correct_chunks source_doc_id source_doc_ids relevant_documents
        expected_documents relevant_chunk_ids relevant_passage_ids expected_chunk_ids gold_docs
        ground_truth_docs ground_truth_doc_ids expected_retrieved_context retrieval_gt""",
        """doc_id doc_ids document_id document_ids source sources source_file source_url source_doc
        source_document""",
    ),
    "expected_passages": (
        """expected_passage expected_context expected_contexts expected_texts reference_context
        reference_contexts ground_truth_context ground_truth_contexts gold_context gold_contexts
        gold_passage gold_passages golden_context golden_contexts relevant_passages positive_ctxs
        reference_passages""",
        "contexts evidence evidence_list quote quotes supporting_facts",
    ),
    "history": ("chat_history conversation_history message_history previous_turns",),
    "id": ("", "question_id query_id qid example_id test_id case_id item_id"),
    "expected_tools": ("expected_tool expected_tool_calls reference_tool_calls",),
    "must_contain": ("", "expected_contains"),
    "answerable": ("is_answerable", "answerability"),
    "unanswerable": ("is_unanswerable is_impossible",),
    "expected_refusal": ("should_refuse",),
    "context": (),
    "metadata": ("additional_metadata",),
}
OURS = tuple(_RANKED)
EXACT, CLEAR, LIKELY = range(3)
_MEANINGS = {
    name: (ours, rank)
    for ours, ranks in _RANKED.items()
    for rank, names in enumerate((ours, *ranks))
    for name in names.split()
}
SECOND_NAMES = {"input": "question", "expected_output": "expected_answer"}
"""Read in a row that leaves the column of our own name empty."""

GROUPS = ("inputs", "vars", "outputs", "reference_outputs", "expectations")
"""Objects whose members are columns."""
STATED_GOLD = ("reference_outputs", "expectations")
TRUTHS = ("truth", "gold")
"""Beside these, an `answer` is an app's."""
OF_DEEPEVAL = ("retrieval_context", "source_file")
"""Beside these, `context` is the one that should have been retrieved."""

_PREFIX = re.compile(rf"^(?:{'|'.join(GROUPS)}|input|output)_")


def is_known(name: str) -> bool:
    """Whether a column of this name is read as something, or changes how another is read."""
    key = folded(name)
    telling = (*EARLIER_ANSWERS, *EARLIER_RETRIEVALS, *GROUPS, *OF_DEEPEVAL, "assert")
    return meaning(name) is not None or key in telling


@lru_cache(maxsize=4096)
def meaning(name: str) -> tuple[str, int] | None:
    """Which of our names a column stands for, and its rank."""
    key = folded(name)
    if name.startswith("__") and "." not in name:
        return None  # promptfoo's own columns hold assertions, not answers
    if key in _MEANINGS:
        return _MEANINGS[key]
    is_stated = name.startswith("reference.") or key.startswith(STATED_GOLD)
    found = _MEANINGS.get(_PREFIX.sub("", folded(name.removeprefix("reference."))))
    if found is None or found[0] in ("id", "metadata"):
        return None
    if found[0] == "input" and (is_stated or key.startswith("output")):
        return None  # a chain's output often repeats its question
    return (found[0], min(found[1], CLEAR)) if is_stated else found
