"""Freeze an export in today's format: `python -m tests.formats.write`.

Run it once for each new format, and never again for one that was released. The frozen store, and
the app whose results these files hold, are in tests/formats/store.
"""

from pathlib import Path

from opengrade import Opengrade
from opengrade.results.exchange import VERSION
from tests.formats.store.ferries import evaluate_chats
from tests.formats.store.write import ROWS, answer

FOLDER = Path(__file__).parent


def evaluate(og, **options):
    metrics = ["hit@2", "mrr@2", "contains"]
    return og.evaluate(dataset=ROWS, task=answer, metrics=metrics, git=False, **options)


if __name__ == "__main__":
    og = Opengrade(store=False)
    result = evaluate(og, name="rivers", params={"top_k": 2})
    og.export_experiment(result, FOLDER / f"export-{VERSION}.json")
    og.export_experiment(result, FOLDER / f"export-{VERSION}-content.json", include_content=True)
    chats = evaluate_chats(og)
    og.export_experiment(chats, FOLDER / f"export-{VERSION}-chats.json")
    path = FOLDER / f"export-{VERSION}-chats-content.json"
    og.export_experiment(chats, path, include_content=True)
