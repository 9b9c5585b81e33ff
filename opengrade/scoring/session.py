"""The runtime and the judge that a call uses, given its `og=`, `client=` and `project=`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from opengrade.integrations.judges import open_judge
from opengrade.runtime.active import current_runtime
from opengrade.runtime.instance import Runtime

if TYPE_CHECKING:
    from opengrade.judge import JudgeSession


def runtime_for(og: Any = None, client: Any = None, project: str | None = None) -> Runtime:
    """A client decides where data goes; the judge and the privacy switch stay the instance's."""
    runtime: Runtime = current_runtime() if og is None else og.runtime
    if client is not None and client.runtime is not runtime:
        theirs = client.runtime.settings
        settings = replace(
            theirs,
            capture_content=runtime.settings.capture_content and theirs.capture_content,
            otlp_endpoint=runtime.settings.otlp_endpoint,
            quiet=runtime.settings.quiet,
            prices=runtime.settings.prices,
        )
        if not client.names_project:
            settings = replace(settings, project=runtime.settings.project)
        runtime = Runtime(settings, runtime.judge, client.runtime.store)
    return runtime if project is None else runtime.in_project(project)


def open_session_judge(runtime: Runtime) -> "JudgeSession | None":
    settings = runtime.settings
    home = settings.home if settings.store else None
    return open_judge(
        runtime.judge, home=home, capture_content=settings.capture_content, prices=settings.prices
    )
