"""Experiments whose scores are written in the test."""

from opengrade import LocalMetric


def score(item, output):
    if output == "metric fails":
        raise RuntimeError("the metric broke")
    return None if output == "nothing to score" else output


def answer(value):
    if isinstance(value, Exception):
        raise value
    return "nothing to score" if value is None else value


def rows_for(ids, **columns):
    """Each keyword is a function from an id to that column's value."""
    return [
        {"id": str(id_), "input": f"question {id_}"} | {k: get(id_) for k, get in columns.items()}
        for id_ in ids
    ]


def run(og, scores, *, rows=None, metric=None, **options):
    """`scores` is a list, or a dict by item id. An exception is raised; a list is one a repeat."""
    scores = scores if isinstance(scores, dict) else dict(enumerate(scores))
    left = {str(id_): list(s) if isinstance(s, list) else [s] for id_, s in scores.items()}
    return og.evaluate(
        dataset=rows or rows_for(scores),
        task=lambda item: answer(left[item.id].pop(0)),
        metrics=[LocalMetric(score, **(metric or {}))],
        **options,
    )


def sweep(og, scores_by_name, *, metric=None, **options):
    return og.sweep(
        dataset=rows_for(range(len(next(iter(scores_by_name.values()))))),
        task=lambda item, params: answer(scores_by_name[params["app"]][int(item.id)]),
        grid={"app": list(scores_by_name)},
        metrics=[LocalMetric(score, **(metric or {}))],
        **options,
    )
