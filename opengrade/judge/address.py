"""Where a judge's requests go, and which credentials go with them."""

import re
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from opengrade.judge.model_identity import is_of_transport
from opengrade.judge.settings import Judge, variable
from opengrade.models.secrets import HIDDEN, is_secret_name, scrub_text

OPENAI_URL = "https://api.openai.com/v1"
_ROUTE = "/chat/completions"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_HEADER_TEXT = re.compile(r"[ -~]*")
_SHORTEST_SECRET = 6
_SHORTEST_KEY_IN_PATH = 16


class Address:
    def __init__(self, judge: Judge) -> None:
        configured = variable("OPENGRADE_JUDGE_BASE_URL")
        sdk_url = variable("OPENAI_BASE_URL") or OPENAI_URL
        self._parts = parts = _route(judge.base_url or configured or sdk_url)
        self.url = parts.geturl()
        self.host = parts.netloc.rpartition("@")[2]
        is_openai = parts == _route(OPENAI_URL)
        self._key = (judge.api_key or "").strip() or _key_for(parts, configured, sdk_url)
        self._extra_headers = judge.headers
        self.lacks_key = is_openai and not self._key and not judge.headers
        if not all(_HEADER_TEXT.fullmatch(text) for text in self.headers.values()):
            raise ValueError(
                "The judge's API key or one of its headers holds a line break or a character "
                "outside ASCII. Copy it again."
            )

    @property
    def headers(self) -> dict[str, str]:
        headers = {"content-type": "application/json"}
        if self._key and self._is_azure():
            headers["api-key"] = self._key
        elif self._key:
            headers["authorization"] = f"Bearer {self._key}"
        return headers | {name.lower(): value for name, value in self._extra_headers.items()}

    @property
    def routing(self) -> list[object]:
        """All that may decide which model answers. A new key does not make a new judge."""
        pairs = [*parse_qsl(self._parts.query), *self._extra_headers.items()]
        pairs = [pair for pair in pairs if not is_of_transport(pair[0])]
        named = sorted(pair for pair in pairs if not (is_secret_name(pair[0]) or pair[0] == "key"))
        return [self.host, self._parts.path, named]

    def scrub(self, text: str) -> str:
        """Hide this address's credentials, which some servers repeat in their errors."""
        in_headers = [value.rpartition(" ")[2] for value in self._extra_headers.values()]
        return scrub_known(text, [self._key, *in_headers, *secrets_in(self.url)])

    def _is_azure(self) -> bool:
        parts = self._parts
        return (
            (parts.hostname or "").endswith(_AZURE_HOSTS)
            or "/openai/deployments/" in parts.path
            or "api-version=" in parts.query
        )


def secrets_in(url: str) -> list[str | None]:
    """Each part of a URL that may be a credential, as written and as a server decodes it."""
    parts = urlsplit(url)
    pairs = (pair.partition("=") for pair in parts.query.split("&"))
    found = [parts.username or "", parts.password or ""]
    found += [value for name, _, value in pairs if name != "api-version"]
    found += [name for name in parts.path.split("/") if len(name) >= _SHORTEST_KEY_IN_PATH]
    return [*found, *map(unquote, found)]


def scrub_known(text: str, secrets: list[str | None]) -> str:
    for secret in secrets:
        if secret and len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return scrub_text(text)


def _key_for(parts: SplitResult, configured_url: str | None, sdk_url: str) -> str | None:
    """A key in the environment goes only to the URL that it was set for."""
    meant_for_here = configured_url is None or _route(configured_url) == parts
    own = variable("OPENGRADE_JUDGE_API_KEY") if meant_for_here else None
    return own or (variable("OPENAI_API_KEY") if _leads_to(sdk_url, parts) else None)


def _leads_to(base_url: str, parts: SplitResult) -> bool:
    try:
        return _route(base_url) == parts
    except ValueError:
        return False


def _route(base_url: str) -> SplitResult:
    try:
        parts = urlsplit(base_url.strip())
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        # Not quoted, since it may hold a key in a form that can't be recognised.
        raise ValueError(
            "The judge's base_url must be a URL such as http://localhost:11434/v1. By default it "
            "is OPENGRADE_JUDGE_BASE_URL, else OPENAI_BASE_URL."
        )
    path = parts.path.rstrip("/").removesuffix(_ROUTE)
    if not path and (parts.hostname or "").endswith(_AZURE_HOSTS):
        path = "/openai/v1"
    return parts._replace(path=path + _ROUTE, fragment="")
