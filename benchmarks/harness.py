"""What the benchmarks share: a result row, a fresh process, and a table."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PEERS_OFFLINE = {
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_ENDPOINT": "http://127.0.0.1:9",
    "TRACELOOP_TELEMETRY": "false",
    "LOGFIRE_IGNORE_NO_CONFIG": "1",
    "DO_NOT_TRACK": "1",
}


@dataclass
class Row:
    work: str
    measured: str
    """Our figure beside the peers', with units."""
    result: str
    """The ratio or figure that the target is about."""
    target: str
    met: bool


def in_fresh_process(module: str, function: str, *arguments: Any) -> Any:
    """Call `benchmarks.<module>.<function>` in a new process with an empty store, through JSON."""
    code = (
        f"import json, sys; from benchmarks.{module} import {function} as f; "
        "print(json.dumps(f(*json.loads(sys.argv[1]))))"
    )
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | PEERS_OFFLINE | {"OPENGRADE_HOME": home, "OPENGRADE_QUIET": "1"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or start-up would time the compiler
        command = [sys.executable, "-c", code, json.dumps(arguments)]
        output = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    return json.loads(output.splitlines()[-1])


def show(rows: Iterable[Row]) -> None:
    """Print rows of a Markdown table."""
    for row in rows:
        verdict = "met" if row.met else "**not met**"
        print(
            f"| {row.work} | {row.measured} | {row.result} | {row.target} | {verdict} |", flush=True
        )
