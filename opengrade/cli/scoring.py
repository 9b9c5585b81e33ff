"""The command that scores a file of logged answers."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from opengrade.cli.shared_options import also_takes, experiment_options, verdict_options


@also_takes(experiment_options, verdict_options)
def score(
    log: Annotated[str, Argument(metavar="FILE", help="Questions, and the app's answers.")],
    policy: Annotated[
        Path | None,
        Option("--policy", "--config", metavar="FILE", help="The gate, the metrics and the judge."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="OURS=YOURS", help="Such as answer=Antwort. Repeatable."),
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Such as cp1250. By default it is detected.")
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Such as groundedness,module:my_metric. Repeatable."),
    ] = None,
    sample: Annotated[
        float, Option(metavar="SHARE", help="Score this share of the rows, such as 0.1.")
    ] = 1.0,
    corpus: Annotated[
        str | None,
        Option(metavar="FOLDER", help="The app's documents, which give logged texts their ids."),
    ] = None,
    doc_id: Annotated[
        str | None, Option(metavar="KEY", help="The metadata key for a document's id.")
    ] = None,
    **shared: Any,
) -> None:
    """Score answers that were logged earlier, and gate them. No app is run.

    \b
    Example:
      opengrade score answers.csv --policy gate.yaml --baseline alias:production
    """
    options = locals() | shared
    from opengrade.cli.pipeline import Pipeline
    from opengrade.cli.running import score_log

    pipeline = Pipeline(options | {"dataset": log})
    result = score_log(pipeline, log, encoding=encoding, sample=sample)
    pipeline.conclude(result, promote=pipeline.policy.evaluate.promote)
