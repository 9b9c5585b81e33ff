"""The commands that end in a verdict."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from opengrade.cli.options import REF_HELP
from opengrade.cli.shared_options import also_takes, experiment_options, verdict_options

_CODE = "MODULE:ATTR"


@also_takes(experiment_options, verdict_options)
def evaluate(
    policy: Annotated[
        Path | None,
        Option("--policy", "--config", metavar="FILE", help="The gate, and any of these options."),
    ] = None,
    task: Annotated[
        str | None, Option(metavar=_CODE, help="A function, chain or engine, or a URL.")
    ] = None,
    retriever: Annotated[
        str | None, Option(metavar=_CODE, help="The same, to score its retrieval alone.")
    ] = None,
    script: Annotated[
        str | None, Option(metavar="FILE", help="Defines `task`, and maybe DATASET and METRICS.")
    ] = None,
    dataset: Annotated[
        str | None, Option(metavar="SOURCE", help="A file, a folder, or a stored dataset's name.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="OURS=YOURS", help="Such as input=Frage. Repeatable."),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Such as hit@3,mrr,module:my_metric. Repeatable."),
    ] = None,
    from_experiment: Annotated[
        str | None, Option(metavar="REF", help="Take the dataset and metrics from this one.")
    ] = None,
    k: Annotated[
        int | None,
        Option("--k", "-k", metavar="N", help="The cutoff for --retriever.  [default: 5]"),
    ] = None,
    corpus: Annotated[
        str | None,
        Option(metavar="FOLDER", help="The app's documents, to be recognised in its prompts."),
    ] = None,
    doc_id: Annotated[
        str | None,
        Option(metavar="KEY", help="The metadata key, or module:function, for a document's id."),
    ] = None,
    repeats: Annotated[int | None, Option(metavar="N", help="Runs for each item.")] = None,
    concurrency: Annotated[
        int | None,
        Option("--concurrency", "--max-concurrency", metavar="N", help="Items to run at once."),
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Processes to run them on, for a CPU-bound app.")
    ] = None,
    item_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="After this a task counts as failed.")
    ] = None,
    cache: Annotated[
        bool, Option("--cache", help="Replay the app's model and embedding calls made before.")
    ] = False,
    estimate: Annotated[
        bool, Option("--estimate", help="Run five items, print what all would cost, and stop.")
    ] = False,
    **shared: Any,
) -> None:
    """Run an app on a dataset, gate it, and promote it on a pass.

    Without a policy, only task errors, lost answers and a mix of commits fail it. To be promoted,
    it must also have its scores and not be clearly worse than a baseline.

    \b
    Example:
      opengrade evaluate --task app:chain --dataset questions.csv \\
        --policy gate.yaml --baseline alias:production --promote production
    """
    options = locals() | shared
    from opengrade.cli.pipeline import Pipeline
    from opengrade.cli.running import estimate_app, run_app

    pipeline = Pipeline(options)
    if estimate:
        pipeline.show_estimate(estimate_app(pipeline))
    else:
        pipeline.conclude(run_app(pipeline), promote=pipeline.policy.evaluate.promote)


@also_takes(verdict_options)
def check(
    policy: Annotated[Path, Option("--policy", "--config", metavar="FILE", help="The gate.")],
    experiment: Annotated[str | None, Argument(help=REF_HELP)] = None,
    experiment_id: Annotated[
        str | None, Option(metavar="REF", help="The same, as an option.")
    ] = None,
    **shared: Any,
) -> None:
    """Apply a policy to a stored experiment.

    The baseline is by default the one that it ran against.

    \b
    Example:
      opengrade check reranker --policy gate.yaml --baseline baseline.json
    """
    options = locals() | shared
    from opengrade.cli.pipeline import Pipeline

    if experiment and experiment_id:
        raise ValueError("Name the experiment once: as an argument, or with --experiment-id.")
    pipeline = Pipeline(options)
    pipeline.conclude(pipeline.stored(experiment or experiment_id))
