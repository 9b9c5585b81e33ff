"""The `generate` command."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from opengrade.cli.exits import CRASHED, MISCONFIGURED
from opengrade.cli.options import open_runtime
from opengrade.cli.output import say


def _share(of: str) -> Any:
    return Option(min=0, max=1, metavar="SHARE", help=f"The share of questions that {of}.")


def generate(
    folder: Annotated[str, Argument(help="The documents: text, Markdown, HTML or PDF.")],
    n: Annotated[int, Option("-n", min=1, metavar="N", help="How many questions.")] = 100,
    path: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A new .csv, .jsonl or .yaml file.")
    ] = Path("questions.csv"),
    model: Annotated[
        str | None, Option(metavar="NAME", help="The writer. By default OPENGRADE_JUDGE_MODEL.")
    ] = None,
    unanswerable: Annotated[float, _share("the documents don't answer")] = 0.1,
    multi_passage: Annotated[float, _share("need two passages")] = 0.1,
    follow_up: Annotated[float, _share("follow an earlier exchange")] = 0.0,
    seed: Annotated[int, Option(metavar="N", help="Chooses the passages.")] = 0,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Have an LLM write a test set from a folder of documents.

    The model is reached as the judge is: at OPENGRADE_JUDGE_BASE_URL, else at OpenAI. After an
    interruption, the same command pays only for the rest.

    \b
    Example:
      opengrade generate handbook/ -n 100 -o questions.csv --model gpt-4.1-mini
    """
    from opengrade.client.test_sets import save_dataset
    from opengrade.judge import Judge
    from opengrade.models.errors import GenerationError
    from opengrade.synthesis.generate import write_questions

    path = path.expanduser()
    _check_output(path, force)
    if not (model := model or os.environ.get("OPENGRADE_JUDGE_MODEL", "").strip()):
        raise ValueError("Name the model that writes: --model NAME, or OPENGRADE_JUDGE_MODEL.")
    shares = {"multi_passage": multi_passage, "unanswerable": unanswerable, "follow_up": follow_up}
    runtime = open_runtime(None, None, None)
    try:
        items, report = write_questions(
            runtime, folder, n=n, llm=Judge(model), shares=shares, seed=seed
        )
    except GenerationError as error:
        say(f"Error: {error}")
        if error.items:
            partial = _unused_name(path)
            save_dataset(error.items, partial)
            say(f"Wrote those {len(error.items):,} to {partial}")
        raise typer.Exit(CRASHED if error.was_stopped else MISCONFIGURED) from None
    say(report)
    save_dataset(items, path)
    say(f"Wrote {path}")


def _check_output(path: Path, force: bool) -> None:
    """Refuse now what would otherwise fail, or lose someone's edits, after the model is paid."""
    from opengrade.datasets.saving import check_suffix

    check_suffix(path)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"{path} can't be written. Name another file with -o.")
    if path.exists() and not force:
        raise ValueError(f"{path} exists. Name another file with -o, or replace it with --force.")


def _unused_name(path: Path) -> Path:
    """A name for an unfinished set, which must never be taken for the whole one."""
    partial, number = path.with_stem(f"{path.stem}.partial"), 1
    while partial.exists():
        number += 1
        partial = path.with_stem(f"{path.stem}.partial-{number}")
    return partial
