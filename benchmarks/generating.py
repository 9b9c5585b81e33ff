"""The model calls that 100 questions cost, from 100 pages and from 1,000, beside Ragas's.

Both sides have a scripted model whose replies are all usable. Ragas can't share an environment
with the other peers: set RAGAS_PYTHON to a Python that has the `foreign-metrics` group. Without
it, its calls are not counted but taken as four a page, which leaves out those for the questions.
"""

import os
import subprocess
import threading
import time

from benchmarks.harness import PEERS_OFFLINE, ROOT, Row, in_fresh_process, show
from tests.provider import Endpoint
from tests.synthesis.scripted import handbook, script

QUESTIONS = 100
FACTS_ON_A_PAGE = 16
RAGAS_CALLS_A_PAGE = 4


def our_calls(pages: int) -> tuple[int, float]:
    """The calls that the mock received, and the seconds of CPU on both ends."""
    from opengrade import Opengrade

    corpus = handbook(pages, FACTS_ON_A_PAGE)
    with script(Endpoint()) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        start = time.process_time()
        assert (
            len(Opengrade().generate_dataset(corpus, n=QUESTIONS, llm=model.judge())) == QUESTIONS
        )
        return len(model.requests), time.process_time() - start


def ragas_calls(pages: int) -> tuple[int, str]:
    """Its calls, and how they were arrived at."""
    if not (python := os.environ.get("RAGAS_PYTHON")):
        return RAGAS_CALLS_A_PAGE * pages, "not run: four a page"
    command = [python, "-m", "benchmarks.ragas_generating", str(pages)]
    environment = os.environ | PEERS_OFFLINE | {"RAGAS_DO_NOT_TRACK": "true"}
    output = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    return int(output.split()[-1]), "counted on a mock"


def run() -> list[Row]:
    (few, _), (ours, seconds) = (
        in_fresh_process("generating", "our_calls", n) for n in (100, 1000)
    )
    theirs, method = ragas_calls(1000)
    return [
        Row(
            f"Model calls to write {QUESTIONS} questions from 1,000 pages",
            f"opengrade {ours} ({few} from 100 pages), in {seconds:.1f} s of CPU; "
            f"Ragas {theirs:,} ({method})",
            f"{theirs / ours:.0f}x fewer",
            "10x, and no more than from 100 pages",
            theirs >= 10 * ours and ours <= few,
        )
    ]


if __name__ == "__main__":
    show(run())
