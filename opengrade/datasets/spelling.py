"""One spelling for the many ways in which a column's name is written."""

import re
from functools import lru_cache

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_PLURAL = re.compile(r"\(s\)", re.I)


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """One spelling for `Reference Answer(s)`, `referenceAnswer` and `reference_answer`."""
    return _WORD_BREAK.sub("_", _PLURAL.sub("", name)).strip("_").lower()
