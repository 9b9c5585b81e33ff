"""Keeping credentials out of everything that is stored, exported or printed."""

import re
from collections import deque
from functools import lru_cache
from typing import Any

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"(^|_)(api_?key|apikey|secret(_access)?(_key)?|access_key|private_key|subscription_key"
    r"|password|passwd|passphrase|authorization|credentials?|cookie|token)$"
)
_TOKENIZER_NAME = re.compile(r"(^|_)(eos|bos|pad|unk|sep|stop|per|max|first)_token$")
_MAYBE_SECRET_NAME = re.compile(r"(?i)(key|keys|auth)$")
_LOOKUP_NAME = re.compile(r"(?i)(^|_)(cache|index|s3|object|file|sort|partition|id|prompt)_?key$")
_KEY_SHAPE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d_+=-]{20,200}").fullmatch
_known: deque[str] = deque(maxlen=64)
"""Keys that were hidden from settings. A provider's error may quote one with no name beside it."""
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")
_SECRET_TEXT = re.compile(
    r"(?<=://)(?!@)[^/\s\"?:]{0,256}(?::[^/\s\"]{0,512})?(?=@)"  # user:password in a URL
    r"|\b(?:(?:g|pc)?sk|xai|pplx|hf|ghp|glpat|github_pat|lsv2|tvly|nvapi)[-_]"  # providers' keys
    r"(?=[\w-]{0,200}[A-Z\d])[\w-]{16,}"
    r"|\bog_[\da-f]{8}_[\w-]{40,}"
    r"|\bAIza[\w-]{30,}"
    r"|(?P<name>\bBearer (?=[\w.~+/=-]{16})"
    r"|[?&](?i:[\w-]{0,20}(?:key|token|secret|password|sig))="
    r"|(?i:authorization)['\"]?[:,] ?['\"]?Basic "
    r"|(?i:password|AccountKey|SharedAccessKey)=['\"]?"
    r"|(?i:password)['\"]: ?['\"]"
    r"|(?i:(?:secret|token)(?:=|['\"]: ?)|(?:access|secret|subscription)[-_]?key['\"]?[=:] ?)"
    r"['\"]?(?=[\w.~+/=-]{16})(?=[\w.~+/=-]{0,200}\d)"  # prose and code use these names too
    r"|(?i:api[-_]?key)['\"]?\s?[=:]\s?['\"]?)"
    r"[\w.~+/=%!@#$^*-]+"
)

# Each starts with one character, which makes it a hundred times as fast as the pattern above.
_AFTER_PROVIDER = (
    r"(?<=[kfipxt2yg].)"  # the last letters of the names below, which rules most places out at once
    r"(?=[\w-]{16})(?:(?<=sk.)|(?<=hf.)|(?<=xai.)|(?<=ghp.)|(?<=pplx.)|(?<=pat.)|(?<=lsv2.)"
    r"|(?<=tvly.)|(?<=nvapi.)|(?<=og.))"
)
_AFTER_KEY = r"(?<=key.)|(?<=key..)|(?<=key...)|(?<=key....)"
_DASH = re.compile("-" + _AFTER_PROVIDER).search
_UNDERSCORE = re.compile("_" + _AFTER_PROVIDER).search
_AFTER_QUOTED_NAME = (  # the quote may be escaped
    r"(?<=[dtn\\]['\"].)(?:(?<=password..)|(?<=secret..)|(?<=token..)"
    r"|(?<=password...)|(?<=secret...)|(?<=token...))"
)
_NOT_AFTER_A_WORD = r"(?<![^\\][a-xz].)"  # but for `key`, and an escape such as \n
_COLON = re.compile(f":{_NOT_AFTER_A_WORD}(?is:{_AFTER_KEY}|{_AFTER_QUOTED_NAME})").search
_EQUALS = re.compile(
    f"=(?is:{_AFTER_KEY}|(?<=token.)|(?<=secret.)|(?<=password.)|(?<=sig.))"
).search
_SECRET_JSON_KEY = re.compile(
    r'":(?i:(?<=key..)|(?<=secret..)|(?<=token..)|(?<=password..)|(?<=passwd..)|(?<=cookie..)'
    r"|(?<=authorization..)|(?<=credential..)|(?<=credentials..)"
    r"|(?<=passphrase..)|(?<=keys..)|(?<=auth..))"
).search


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Whether a setting of this name holds a credential: `api_key` does, `max_tokens` doesn't."""
    words = _WORD_BREAK.sub("_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _TOKENIZER_NAME.search(words)


def scrub_text(text: str) -> str:
    """Hide credentials inside a URL, a repr or an error message."""
    if not _may_hold_secret(text):
        return text
    return _SECRET_TEXT.sub(lambda match: (match["name"] or "") + HIDDEN, text)


def json_may_hold_secret(text: str) -> bool:
    """False only if `scrub` would leave the value of this compact JSON as it is."""
    return _may_hold_secret(text) or _SECRET_JSON_KEY(text) is not None


def _may_hold_secret(text: str) -> bool:
    return bool(
        ("-" in text and _DASH(text))
        or ("_" in text and _UNDERSCORE(text))
        or (":" in text and (_COLON(text) or ("@" in text and "://" in text)))
        or ("=" in text and _EQUALS(text))
        or ("I" in text and "AIza" in text)
        or ("B" in text and ("Bearer " in text or "Basic " in text))
    )


def scrub(value: Any) -> Any:
    """Hide credentials in settings that are already plain JSON."""
    if isinstance(value, dict):
        return {key: HIDDEN if _hides(key, inner) else scrub(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [scrub(member) for member in value]
    return scrub_text(value) if isinstance(value, str) else value


def _hides(name: str, value: Any) -> bool:
    is_named = is_secret_name(name)
    if not is_named and (not _MAYBE_SECRET_NAME.search(name) or _LOOKUP_NAME.search(name)):
        return False
    members = value if isinstance(value, list) else [value]
    keys = [member for member in members if isinstance(member, str) and _KEY_SHAPE(member)]
    _known.extend(key for key in keys if key not in _known)
    return bool(keys) or (is_named and any(isinstance(member, str | dict) for member in members))


def error_message(error: BaseException) -> str:
    """Return `str(error)` as valid Unicode, or a stand-in if the error's own `__str__` raises."""
    try:
        return str(error).encode(errors="replace").decode()
    except Exception as failure:
        return f"(its message can't be printed: {type(failure).__name__})"


def describe_error(error: BaseException) -> str:
    """Return `<ExceptionType>: <message>`, safe to store. It never raises."""
    message = error_message(error)
    for key in tuple(_known):
        message = message.replace(key, HIDDEN)
    return scrub_text(f"{type(error).__name__}: {message}")
