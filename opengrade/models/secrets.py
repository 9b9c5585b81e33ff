"""Keeping credentials out of everything that is stored, exported or printed.

Every look-ahead here is bounded, so the time grows with the length of the text and no faster.
"""

import re
from collections import deque
from collections.abc import Callable, Collection
from functools import cache, lru_cache
from typing import Any

import orjson
from pydantic_core import SchemaValidator, core_schema

from opengrade.models.plain import dumps, dumps_briefly, plain

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"(^|_)(api_?key|apikey|secret(_access)?(_key)?|access_key|private_key|subscription_key"
    r"|password|passwd|passphrase|authorization|credentials?|cookie|token)\Z"
)
_TOKENIZER_NAME = re.compile(r"(^|_)(eos|bos|pad|unk|sep|stop|per|max|first)_token$")
_MAYBE_SECRET_NAME = re.compile(r"(?i)(key|keys|auth)\Z")
_LOOKUP_NAME = re.compile(
    r"(?i)(^|_)(cache|index|s3|object|file|sort|partition|id|prompt"
    r"|doc|document|chunk|item|row|page|source|parent|primary)_?keys?$"
)
_KEY_SHAPE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d_+=-]{20,200}").fullmatch
_known: deque[str] = deque(maxlen=64)
"""Keys that were hidden from settings. A provider's error may quote one with no name beside it."""
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")

_WORD_IN_JSON = re.compile(r"\\u....|\\.|([A-Za-z\d]{8,})")

_PROVIDERS = (
    *("sk", "gsk", "pcsk", "xai", "pplx", "hf", "ghp", "gho", "ghs", "ghu", "glpat", "github_pat"),
    *("lsv2", "tvly", "nvapi", "xoxb", "xoxp"),
)
_QUOTE = r"\\?['\"]"  # escaped, where JSON lies inside JSON
_LONG = r"(?=[\w.~+/=%-]{16})"
_WITH_DIGIT = r"(?=[\w.~+/=%-]{0,200}\d)"
_LINE_BREAK = r"(?:\s|\\+[rn])"
_KNOWN_BY_SHAPE = (
    r"(?<=://)(?:[^/\s\"?:]{0,256}:[^/\s\"]{0,512}|[\w.~%-]{16,256})(?=@)",  # in a URL
    rf"\b(?:{'|'.join(_PROVIDERS)})[-_](?=[\w-]{{0,40}}(?=[a-z]{{0,9}}[A-Z\d])[A-Za-z\d]{{10}})"
    r"[\w-]{16,}",
    r"\bog_[\da-f]{8}_[\w-]{40,}",
    r"\bAIza[\w-]{30,}",
    r"(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*",  # a JSON Web Token
)
_PEM = (
    rf"(?P<header>PRIVATE KEY(?: BLOCK)?-----{_LINE_BREAK}*+)"
    r"(?=[\w+/=-]{8}|[\s\S]{0,40}[A-Za-z\d+/]{20})"  # its lines may be numbered or quoted
    r"(?:(?:(?!-----)[\s\S])++(?=-----END)"
    rf"|(?:[A-Za-z\d+/=]{{16,}}+{_LINE_BREAK}*+)+)"  # with its end cut off
)
_NAMES_BEFORE = (
    rf"\bBearer {_LONG}",
    rf"(?i:authorization)(?:{_QUOTE})?[:,=] ?(?:{_QUOTE})?"
    rf"(?:Basic |(?i:bearer|token|basic|api-?key|key|bot) (?:{_LONG}|{_WITH_DIGIT})"
    rf"|{_LONG}{_WITH_DIGIT})",
    r"[?&;](?i:[\w-]{0,20}(?:token|secret|sig|signature|credential))=",
    rf"[?&](?i:[\w-]{{0,20}}key)=(?=[\w-]{{0,40}}[A-Za-z\d]{{10}}){_WITH_DIGIT}",
    rf"(?i:password|passwd|\bpwd|AccountKey|SharedAccessKey)=(?![/~])(?:{_QUOTE})?",
    rf"(?i:password|passwd)(?:{_QUOTE}: ?|: | = ){_QUOTE}",
    r"(?i:password): (?=[\w!@#$%^*-]{6})(?=[\w!@#$%^*-]{0,64}\d)(?![\d-]+[ a-z])",
    # Prose and code use these names too.
    rf"(?i:(?:secret|token)(?:{_QUOTE})?(?:[=:]| =) ?"
    rf"|(?:access|secret|subscription)[-_]?key(?:{_QUOTE})?(?:[=:]| =) ?)"
    rf"(?:{_QUOTE})?{_LONG}{_WITH_DIGIT}",
    rf"(?i:api[-_]?key)(?:{_QUOTE})?\s?(?:[=:]\s?{_QUOTE}|=|[=:]\s?(?:{_LONG}|{_WITH_DIGIT}))",
    rf"\b(?i:cookie): [\w.-]{{1,64}}={_LONG}",
)
_VALUE = (
    r"(?<=\")[^\s\"\\,:][^\"\\\n]{0,200}(?=\\?\")|(?<=')[^\s'\\,:][^'\\\n]{0,200}(?=\\?')"
    r"|(?<==)\{[^{}\n]{1,200}\}(?=;)|[\w.~+/=%!@#$^*-]+[(\[]?"
)
_SECRET_TEXT = "|".join(
    [*_KNOWN_BY_SHAPE, _PEM, f"(?P<name>{'|'.join(_NAMES_BEFORE)})(?P<value>{_VALUE})"]
)
"""Slow to compile, and most programs never need it."""
_STANDS_FOR_A_SECRET = re.compile(
    r"[A-Za-z_.]+[(\[]|\$\{?[A-Z_]+\}?|<[\w -]+>|[*.xX]+|(?i:your[a-z_ -]*|none|null|true|false)"
).fullmatch
"""What manuals and code write in a credential's place."""


# Every match of `_SECRET_TEXT`, also once it is written as JSON, holds one of these signs.
_GAP = r"""(?:[\\'"\s\x1c-\x1f]|\\[a-z]|\\u00..)*"""
_SIGNS = (
    rf"(?:{'|'.join(_PROVIDERS)}|og)[-_][-_0-9A-Za-z[:^ascii:]]{{16}}"
    r"|://[^/ ]*@|AIza|\.eyJ|KEY-|BLOCK-|Bearer ",
    rf"(?i:(?:key|token|secret|passw(?:or)?d|cook.e){_GAP}[:=])",
    # To `re`, the two Turkish letters are an i as well.
    rf"(?i:author.zat.on{_GAP}[:=,]|(?:pwd|s[i\u0130\u0131]g(?:nature)?|credent.al)=)",
)
_SIGN_IN_JSON_KEY = '(?i:(?:keys|passphrase|auth|credentials?|secret.?access)":)'
_SHORT = 200


@cache
def _compile(pattern: str) -> Callable[[str | bytes], bool]:
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def _finder(*patterns: str) -> Callable[[str | bytes], bool]:
    """Make a function that says whether a text holds any of the patterns. It must be valid Unicode.

    They are for Rust's `regex`, which pydantic brings. That skips to the words which a pattern
    starts with, many times as fast as `re`, but only while those are few. So a long text is read
    once for each pattern.
    """
    find_any, *find_each = map(_compile, ("|".join(patterns), *patterns))

    def find(text: str | bytes) -> bool:
        if len(text) < _SHORT:
            return find_any(text)
        for find_one in find_each:  # noqa: SIM110  # quicker than `any`
            if find_one(text):
                return True
        return False

    return find


_has_sign = _finder(*_SIGNS)
json_may_hold_secret = _finder(*_SIGNS, _SIGN_IN_JSON_KEY)
"""False only if `scrub` would leave the value of this compact JSON, in UTF-8, as it is."""


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Whether a setting of this name holds a credential: `api_key` does, `max_tokens` doesn't."""
    words = _WORD_BREAK.sub("_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _TOKENIZER_NAME.search(words)


def scrub_text(text: str) -> str:
    """Hide the credentials inside a text."""
    is_suspect = _has_sign(text if text.isascii() else text.encode(errors="replace"))
    return re.sub(_SECRET_TEXT, _replacement, text) if is_suspect else text


def _replacement(match: re.Match[str]) -> str:
    if match["value"] and _STANDS_FOR_A_SECRET(match["value"]):
        return match[0]
    return (match["name"] or match["header"] or "") + HIDDEN


def may_hold_secret(value: Any) -> bool:
    """A quick look at any value. False only if it holds no credential."""
    return json_may_hold_secret(dumps_briefly(value))


def without_secrets(value: Any) -> Any:
    """Return `value` itself if it holds no credential, else a plain copy with them hidden."""
    if not value or not may_hold_secret(value):
        return value
    copy = plain(value)
    hidden = scrub(copy)
    return value if hidden == copy else hidden


def secret_words(value: Any) -> set[str]:
    """Return the longer words of the credentials in a value, which another text may quote bare."""
    hidden = without_secrets(value)
    return set() if hidden is value else _words(value) - _words(hidden)


def _words(value: Any) -> set[str]:
    """Not digits alone, which in another value's JSON might be a number."""
    found = _WORD_IN_JSON.findall(dumps(value).decode())
    return {word for word in found if word and not word.isdigit()}


def without_words(value: Any, words: Collection[str]) -> Any:
    """Return a plain copy of `value` with these `secret_words` hidden. With none, itself."""
    if not words:
        return value
    text = dumps(value).decode()
    return orjson.loads(_WORD_IN_JSON.sub(lambda m: HIDDEN if m[1] in words else m[0], text))


def scrub(value: Any) -> Any:
    """Hide the credentials in a value that is plain JSON, by their shapes and by their names."""
    if isinstance(value, dict):
        return {
            scrub_text(key): HIDDEN if _hides(key, inner) else scrub(inner)
            for key, inner in value.items()
        }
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
