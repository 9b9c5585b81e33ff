"""Turning whatever was given as `judge=` into a session."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opengrade.integrations.registry import integrations_for
from opengrade.pricing import Prices

if TYPE_CHECKING:
    from opengrade.judge import Judge, JudgeSession
    from opengrade.judge.backend import Backend


def open_judge(
    given: Any, *, home: Path | None, capture_content: bool, prices: Prices | None = None
) -> "JudgeSession | None":
    """Open a session on a Judge or a framework's model.

    With None it is on the judge that the environment names, if there is one. With no `home`,
    nothing is cached.
    """
    if isinstance(given, str):
        raise _not_a_judge(given)
    if given is None and not (given := os.environ.get("OPENGRADE_JUDGE_MODEL", "").strip()):
        return None
    from opengrade.judge import Judge, JudgeSession

    judge = given if isinstance(given, Judge) else Judge(given)
    return JudgeSession(
        judge, _backend(judge), home=home, capture_content=capture_content, prices=prices or {}
    )


def _backend(judge: "Judge") -> "Backend":
    if isinstance(judge.model, str):
        from opengrade.judge.endpoint import Endpoint

        return Endpoint(judge)
    for integration in integrations_for(judge.model):
        backend: Backend | None = integration.load("judge").backend_for(judge.model)
        if backend is not None:
            return backend
    raise _not_a_judge(judge.model)


def _not_a_judge(given: Any) -> TypeError:
    return TypeError(
        f"A {type(given).__name__} can't be a judge. Pass judge=Judge('a model name', "
        "base_url=...), a LangChain chat model or a LlamaIndex LLM."
    )
