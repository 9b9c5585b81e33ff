"""The text of one file: plain text, Markdown, HTML or PDF."""

import re
from collections.abc import Callable
from pathlib import Path

from opengrade.datasets.table import DatasetError, check_limit
from opengrade.datasets.text import read_text

MAX_FILE_BYTES = 2**28
MAX_PAGES = 20_000
FORMATS = "text, Markdown, HTML or PDF"

_OR_REMOVE = "or take it out of the corpus."
_NO_CHARACTER = re.compile(r"&#\d{100,};?")  # `int` refuses thousands of digits
_UNSEEN_TAGS = frozenset({"script", "style", "template"})
_BLOCK_TAGS = frozenset(
    """address article aside blockquote caption dd details div dl dt fieldset figcaption figure
    footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table title
    tr ul""".split()  # noqa: SIM905
)
_SEPARATORS = {"br": "\n", "td": " ", "th": " "} | dict.fromkeys(_BLOCK_TAGS, "\n\n")


def is_readable(path: Path) -> bool:
    """Whether a file's name says that it is of a format that `file_text` reads."""
    return path.suffix.lower() in _READERS


def file_text(path: Path) -> str:
    """Read a file's text. A blank line separates paragraphs of HTML and pages of a PDF."""
    check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes", path)
    return _READERS[path.suffix.lower()](path)


def _plain_text(path: Path) -> str:
    return read_text(path)[0]


def _html_text(path: Path) -> str:
    from html.parser import HTMLParser

    pieces: list[str] = []

    class Reader(HTMLParser):
        unseen = 0

        def handle_starttag(self, tag: str, attrs: object) -> None:
            self.unseen += tag in _UNSEEN_TAGS
            pieces.append(_SEPARATORS.get(tag, ""))

        def handle_endtag(self, tag: str) -> None:
            self.unseen = max(self.unseen - (tag in _UNSEEN_TAGS), 0)
            if tag in _BLOCK_TAGS:
                pieces.append("\n\n")

        def handle_data(self, data: str) -> None:
            if not self.unseen:
                pieces.append(data.replace("\n", " "))

    reader = Reader()
    # A browser reads `<![...>` as a comment. Python's parser raises on all but a few such marks.
    source = _plain_text(path).replace("<![", "<! [")
    page, end, rest = _NO_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", source).rpartition(">")
    # No tag can end in the rest, and the parser would search all of it again at each `<`.
    reader.feed(page + end + rest.replace("<", "&lt;"))
    reader.close()
    return "\n\n".join(filter(None, map(_tidy, "".join(pieces).split("\n\n"))))


def _tidy(paragraph: str) -> str:
    """Collapse spaces, as a browser does."""
    return "\n".join(" ".join(line.split()) for line in paragraph.strip().split("\n"))


def _pdf_text(path: Path) -> str:
    import pypdf

    try:
        pages = pypdf.PdfReader(path).pages
        check_limit(len(pages), MAX_PAGES, "pages", path)
        text = "\n\n".join(page.extract_text().strip() for page in pages)
    except (DatasetError, OSError):
        raise
    except pypdf.errors.FileNotDecryptedError:
        raise DatasetError(
            f"{path} is locked with a password. Save a copy with none, {_OR_REMOVE}"
        ) from None
    except Exception as problem:  # A damaged file makes the library raise nearly anything.
        raise DatasetError(
            f"{path} can't be read as a PDF ({problem}). Save it again, {_OR_REMOVE}"
        ) from problem
    if not text.strip():
        raise DatasetError(
            f"{path} holds no text, so it is probably a scan. Run OCR on it, for example with "
            f"ocrmypdf, {_OR_REMOVE}"
        )
    return text


_READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".adoc"), _plain_text),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html_text),
    ".pdf": _pdf_text,
}
