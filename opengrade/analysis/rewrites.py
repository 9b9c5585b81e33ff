"""Whether a follow-up's search query lost what the conversation had made plain."""

from opengrade.metrics.overlap import content_words
from opengrade.models.chat import question_of
from opengrade.models.conversations import STANDALONE_QUESTION
from opengrade.models.items import DatasetItemResponse


def lacks_needed_words(item: DatasetItemResponse, query: object) -> bool:
    """Whether a query has under half of the words that the standalone question adds."""
    standalone = item.metadata.get(STANDALONE_QUESTION)
    if not isinstance(standalone, str) or not isinstance(query, str):
        return False
    needed = content_words(standalone) - content_words(question_of(item.input) or "")
    return 2 * len(needed & content_words(query)) < len(needed)
