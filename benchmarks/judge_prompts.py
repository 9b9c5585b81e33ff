"""The prompt text of the five default judged metrics, beside Ragas's and DeepEval's.

Every library judges the same items at a mock that keeps each request. A request's text is its
schema and its messages. An opening of 1,024 tokens or more is not counted if a request that had
been answered by then had it too, since providers then read it from their cache.

The peers can't share an environment with the others: set RAGAS_PYTHON to a Python that has the
`foreign-metrics` group. Without it the row says so, and is not met.
"""

import json
import os
import random
import subprocess
import threading
import time

from benchmarks.harness import PEERS_OFFLINE, ROOT, Row, in_fresh_process, show
from tests.provider import Endpoint

ITEMS = 10
DOCUMENTS, DOCUMENT_CHARACTERS, ANSWER_SENTENCES, REFERENCE_SENTENCES = 5, 2000, 4, 2
SHORTEST_CACHED = 1024 * 4
"""Characters, at four to a token."""
METRICS = ["context_precision", "context_recall", "groundedness", "correctness", "answer_relevance"]
VOCABULARY = (
    "the a of to in for with order refund parcel customer days delivery return store within policy "
    "payment card after before must may address item price receipt damaged free working team"
)


def items(count: int = ITEMS, characters: int = DOCUMENT_CHARACTERS) -> list[dict]:
    """Made-up items. No two share a document."""
    rng = random.Random(0)

    def prose(sentences: int) -> str:
        return " ".join(
            f"{' '.join(rng.choices(VOCABULARY.split(), k=16))}.".capitalize()
            for _ in range(sentences)
        )

    return [
        {
            "input": prose(1).replace(".", "?"),
            "documents": [prose(40)[:characters] for _ in range(DOCUMENTS)],
            "answer": prose(ANSWER_SENTENCES),
            "reference": prose(REFERENCE_SENTENCES),
        }
        for _ in range(count)
    ]


def judge_with_ours(url: str, rows: list[dict], concurrency: int = 8) -> list[str]:
    """The label of every score."""
    import opengrade

    by_question = {row["input"]: row for row in rows}

    def app(item):
        texts = by_question[item.input]["documents"]
        opengrade.set_retrieval_documents([{"id": n, "text": t} for n, t in enumerate(texts)])
        return by_question[item.input]["answer"]

    judge = opengrade.Judge("mock", base_url=url, max_concurrency=concurrency, timeout=900)
    dataset = [{"input": row["input"], "expected_output": row["reference"]} for row in rows]
    result = opengrade.Opengrade(judge=judge).evaluate(dataset=dataset, task=app, metrics=METRICS)
    return [score.label for run in result.items for score in run.results.values()]


class CountingEndpoint(Endpoint):
    """Approves of everything, and counts the characters that it is sent."""

    def __init__(self):
        super().__init__()
        self.reply, self.answered, self.total, self.new = self.count, [], 0, 0
        self.lock = threading.Lock()

    def count(self, request):
        schema = request.get("tools") or request.get("response_format", {}).get("json_schema")
        text = json.dumps(schema, separators=(",", ":")) if schema else ""
        text += "".join(map(_text_of, request["messages"]))
        with self.lock:
            pairs = ([text, other] for other in self.answered)
            openings = map(len, map(os.path.commonprefix, pairs))
            shared = max(openings, default=0)
            self.total += len(text)
            self.new += len(text) - (shared if shared >= SHORTEST_CACHED else 0)
        time.sleep(0.05)
        with self.lock:
            self.answered.append(text)
        return self.approval(request)


def _text_of(message: dict) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def measure(library: str) -> tuple[float, float, float]:
    """Requests, characters and new characters, for one item."""
    with CountingEndpoint() as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        if library == "opengrade":
            labels = in_fresh_process("judge_prompts", "judge_with_ours", endpoint.url, items())
            assert labels == ["PASS"] * ITEMS * len(METRICS)
        else:
            command = [os.environ["RAGAS_PYTHON"], "-m", "benchmarks.peer_judging"]
            environment = os.environ | PEERS_OFFLINE
            subprocess.run([*command, library, endpoint.url], cwd=ROOT, env=environment, check=True)
        endpoint.shutdown()
        return len(endpoint.requests) / ITEMS, endpoint.total / ITEMS, endpoint.new / ITEMS


def run() -> list[Row]:
    peers = ["Ragas", "DeepEval"] if os.environ.get("RAGAS_PYTHON") else []
    figures = {library: measure(library) for library in ["opengrade", *peers]}
    requests, _, ours = figures["opengrade"]
    ratio = min((figures[peer][2] / ours for peer in peers), default=0)
    measured = "; ".join(
        f"{library} {new:,.0f} ({total:,.0f} in all, {calls:g} requests)"
        for library, (calls, total, new) in figures.items()
    )
    return [
        Row(
            "New prompt characters for five judged metrics, with five documents of 2,000",
            measured,
            f"{ratio:.2f}x less" if peers else "peers not run: set RAGAS_PYTHON",
            "2x, in at most 4 requests",
            ratio >= 2 and requests <= 4,
        )
    ]


if __name__ == "__main__":
    show(run())
