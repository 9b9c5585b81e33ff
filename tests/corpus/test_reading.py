"""A corpus is read as people keep it, or refused with the file and the remedy."""

import io
import json

import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from opengrade.corpus import read_corpus, reading
from opengrade.datasets import DatasetError

POLISH = "Zwrot pieniędzy trwa pięć dni. Przesyłka jest bezpłatna, jeśli zamówienie jest duże.\n"
RUSSIAN = "Возврат денег занимает пять дней. Доставка бесплатна, если заказ большой.\n"


def named(**values):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})


def pdf(*pages, password=None):
    writer = pypdf.PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        stream = DecodedStreamObject()
        stream.set_data(f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def texts(source):
    return {document.id: document.text for document in read_corpus(source).documents}


def test_a_file_has_its_path_as_id_whatever_its_format(tmp_path):
    page = "<style>p{}</style><h1>Fees</h1><p>No <b>fee</b>s &amp;\n no<br>tax</p><td>1<td>2"
    files = {
        "a.md": "# Refunds\r\nA week.",
        "hr/leave.PDF": pdf("Ten days.", "Paid."),
        "hr/fees.html": page,
        "empty.txt": " \n",
        ".git/notes.txt": "Hidden.",
        "logo.png": b"\x89PNG",
    }
    assert texts(folder(tmp_path, files)) == {
        "a.md": "# Refunds\nA week.",
        "hr/fees.html": "Fees\n\nNo fees & no\ntax\n\n1 2",
        "hr/leave.PDF": "Ten days.\n\nPaid.",
    }
    assert "leaves out 1 of the files" in read_corpus(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(POLISH, "cp1250"), (RUSSIAN, "cp1251"), (POLISH, "utf-16"), (RUSSIAN, "utf-8-sig")],
)
def test_the_encoding_changes_nothing(tmp_path, text, encoding):
    assert texts(folder(tmp_path, {"a.txt": text.encode(encoding)})) == {"a.txt": text}


def test_a_beir_folder_gives_its_corpus_with_titles(tmp_path):
    rows = [{"_id": 7, "title": "Fees", "text": "None."}, {"_id": "b", "title": "", "text": "B."}]
    folder(tmp_path, {"corpus.jsonl": "\n".join(map(json.dumps, rows)), "README.md": "About."})
    assert texts(tmp_path) == {"7": "Fees\n\nNone.", "b": "B."}


def test_a_map_and_a_list_give_their_ids():
    assert texts({1: "One.", "b": {"text": "Two."}}) == {"1": "One.", "b": "Two."}
    listed = [{"id": "a", "text": "A."}, {"text": "B.", "metadata": {"source": "b.md"}}, "C."]
    assert texts(iter(listed)) == {"a": "A.", "b.md": "B.", None: "C."}


def test_a_pdf_that_opens_with_no_password_is_read(tmp_path):
    assert texts(folder(tmp_path, {"a.pdf": pdf("Open.", password="")})) == {"a.pdf": "Open."}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"plan.docx": b"PK"}, r"no text, Markdown, HTML or PDF file, .* plan\.docx\. Save"),
        ({"a.txt": ""}, "holds no text"),
        ({"scan.pdf": pdf(""), "a.txt": "A."}, r"scan\.pdf .* Run OCR"),
        ({"locked.pdf": pdf("A.", password="x")}, r"locked\.pdf is locked .* Save a copy"),
        ({"cut.pdf": pdf("A.")[:200]}, r"cut\.pdf can't be read as a PDF"),
        ({"a.txt": bytes(range(256))}, r"a\.txt is not text"),
        ({"corpus.jsonl": '{"_id": "a", "text": "A."}\n{"_id": "b"}'}, "line 2 lacks an id or a"),
    ],
    ids=["other formats", "empty", "scan", "locked", "damaged", "binary", "no text"],
)
def test_what_cannot_be_read_is_named_with_a_remedy(tmp_path, files, message):
    with pytest.raises(DatasetError, match=message):
        read_corpus(folder(tmp_path, files))


@pytest.mark.parametrize("source", ["no/such/folder", "", "a text " * 999, 5, [], [object()]])
def test_what_is_no_corpus_is_refused(source):
    with pytest.raises(DatasetError):
        read_corpus(source)


def test_reading_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(reading, "MAX_CHARACTERS", 100)
    with pytest.raises(DatasetError, match="more than 100 characters"):
        read_corpus(iter(lambda: "An endless corpus.", None))
