"""Which parts of the documents get a question."""

import pytest

from opengrade import DatasetError
from tests.synthesis.scripted import fact, handbook, write_folder

PAGE = """<nav><a>Home</a> <a>Products and services</a> <a>About our company</a></nav>
<ul><li>Customer support and contact details</li></ul><p>{}</p>
<footer><p>Our offices are closed on every public holiday.</p>© 2024 Tea Limited, Leeds.</footer>"""


def quotes(items):
    return [quote for item in items for quote in item.metadata["expected_passages"]]


def test_every_file_has_a_turn_and_a_long_one_is_covered_from_end_to_end(generate):
    small = {f"small{n}": f"{fact(1000 + n)} {fact(2000 + n)}" for n in range(5)}
    items = generate(small | handbook(1, 400), 25)
    assert {id_ for i in items for id_ in i.metadata["expected_doc_ids"]} == {*small, "page0.md"}
    tenths = {n // 40 for n in range(400) if fact(n) in quotes(items)}
    assert len(tenths) == 10


def test_menus_footers_and_duplicates_are_passed_over(generate, model, tmp_path):
    pages = {f"{n}.html": PAGE.format(fact(n)) for n in range(5)}
    pages["copy/0.html"] = pages["0.html"]
    pages["index.md"] = (
        "---\ntitle: The index of all our depots, 2024.\n---\n"
        "# Depots of the year 2024 in the north\n"
        "- [How we store 20 kinds of tea in depots.](a.md)\n\n"
        "Home | Shop 24 | Contact | Legal notes"
        "\n\n```\nrun --crates 12 --depot north --verbose --again\n```"
    )
    folder = write_folder(tmp_path / "site", pages)
    assert sorted(quotes(generate(folder, 5))) == sorted(map(fact, range(5)))
    with pytest.raises(DatasetError, match="has 5 sentences"):
        generate(folder, 6)


def test_a_page_footer_is_known_whatever_its_number(generate):
    pages = (f"{fact(n)}\nTea Limited, handbook for all staff, page {n}" for n in range(12))
    with pytest.raises(DatasetError, match="has 12 sentences"):
        generate({"handbook.pdf": "\n\n".join(pages)}, 13)


def test_all_files_with_the_evidence_are_gold_however_it_is_laid_out(generate):
    wrapped = fact(1).replace(" stores ", "\r\n  stores ")
    corpus = {"a": wrapped, "b": f"Note: {fact(1)}".upper()[6:], "c": wrapped, "d": "Other."}
    (item,) = generate(corpus, 1)
    assert item.metadata["expected_passages"] == [wrapped]
    assert item.metadata["expected_doc_ids"] == ["a", "b", "c"]


def test_versions_of_one_document_are_not_taken_for_footers(generate):
    text = handbook(1, 12)["page0.md"]
    items = generate({f"v{n}": f"Version {n}\n\n{text}" for n in range(5)}, 12)
    assert {len(item.metadata["expected_doc_ids"]) for item in items} == {5}


def test_texts_with_no_id_have_quotes_alone_as_gold(generate):
    items = generate([fact(1), fact(2)], 2)
    assert len(quotes(items)) == 2
    assert not any("expected_doc_ids" in item.metadata for item in items)
