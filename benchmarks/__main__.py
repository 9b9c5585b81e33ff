"""Run every benchmark, or those named, and print the table of docs/benchmarks.md."""

import compileall
import sys
from importlib import import_module

from benchmarks.harness import ROOT, show

SPEED = (
    "engine",
    "tracing",
    "wire",
    "shapes",
    "cluster",
    "loading",
    "corpus",
    "comparing",
    "judging",
    "judge_prompts",
    "generating",
    "rescoring",
    "storage",
    "traces",
    "production",
    "pages",
    "trace_pages",
    "command_line",
)

compileall.compile_dir(ROOT / "opengrade", quiet=1)  # as an installer would
print("| Work | Measured | Result | Target | |\n|---|---|---|---|---|")
for name in sys.argv[1:] or SPEED:
    show(import_module(f"benchmarks.{name}").run())
