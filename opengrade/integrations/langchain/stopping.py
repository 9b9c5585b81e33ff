"""Ending a retrieval-only run just before the model call that answers.

The prompt has been built by then, and is recorded as the run's answer prompt. A run stops only
where the user or the chain's own structure says plainly which call answers.
"""

from collections.abc import Callable
from operator import attrgetter, itemgetter
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseLanguageModel
from langchain_core.output_parsers.base import BaseLLMOutputParser
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableBranch,
    RunnableLambda,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.passthrough import RunnableAssign, RunnablePick

from opengrade.evidence.calls import is_retrieving
from opengrade.evidence.lists import ancestors
from opengrade.integrations.calling import RetrievalDone
from opengrade.integrations.langchain.capture import EXPERIMENT_HANDLER
from opengrade.integrations.langchain.handler import open_steps
from opengrade.integrations.langchain.parts import core_of, function_of, is_a, is_stock, references
from opengrade.tracing.record import Step

_STOCK_CHAINS = ("BaseRetrievalQA", "BaseConversationalRetrievalChain", "BaseQAWithSourcesChain")


class Stopper(BaseCallbackHandler):
    """Ends the run at the first model call that `is_answer_call` picks, before it is made."""

    # Not inline: in an async run, raising there leaves other handlers' calls never awaited.
    run_inline = False

    def __init__(self, is_answer_call: Callable[[Step], bool]) -> None:
        self._is_answer_call = is_answer_call

    # LangChain may call handlers in any order, so the call is recorded from here first.
    def on_llm_start(self, serialized: Any, prompts: Any, **run: Any) -> None:
        EXPERIMENT_HANDLER.on_llm_start(serialized, prompts, **run)
        self._stop_if_answering(run["run_id"].int)

    def on_chat_model_start(self, serialized: Any, messages: Any, **run: Any) -> None:
        EXPERIMENT_HANDLER.on_chat_model_start(serialized, messages, **run)
        self._stop_if_answering(run["run_id"].int)

    def _stop_if_answering(self, key: int) -> None:
        step = open_steps.get(key)
        if step is not None and not is_retrieving(step) and self._is_answer_call(step):
            _stop(key, step)


class StopBeforeCombining(BaseCallbackHandler):
    """Ends the run as a refine or map-reduce chain begins: no one prompt has all its documents."""

    run_inline = False

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        EXPERIMENT_HANDLER.on_chain_start(serialized, inputs, **run)
        step = open_steps.get(key := run["run_id"].int)
        if step is not None and step.answers and not is_retrieving(step):
            _stop(key, step)


def _stop(key: int, step: Step) -> None:
    """End the run at this step. It never runs, so LangChain would report no end of it."""
    open_steps.pop(key, None)
    step.answers = True
    step.end()
    raise RetrievalDone


def stopper_for_step(name: str) -> Stopper:
    """A handler that stops at the named step's first model call after a search."""
    return Stopper(
        lambda call: any(step.name == name for step in ancestors(call)) and _follows_search(call)
    )


def with_stop(app: Any, answer_key: str) -> Any:
    """A copy of the app that stops at its answer call, or None if that call is not plain to see.

    Where the app ends by building a dict, `answer_key` is the key that holds the answer.
    """
    if isinstance(core_of(app), BaseLanguageModel):
        return _with_handler(app, Stopper(lambda call: True))
    if is_a(app, *_STOCK_CHAINS):
        return _stock_chain_with_stop(app)
    if is_a(app, "RunnableWithMessageHistory"):
        return _message_history_with_stop(app, answer_key)
    if isinstance(app, RunnableSequence):
        return _sequence_with_stop(app, answer_key)
    if isinstance(app, RunnableBranch):
        return _branch_with_stop(app, answer_key)
    if isinstance(app, RunnableParallel):
        stopping = with_stop(app.steps__.get(answer_key), answer_key)
        return _replaced(app, "steps__", stopping and {**app.steps__, answer_key: stopping})
    for kind, field in (
        (RunnableBindingBase, "bound"),
        (RunnableWithFallbacks, "runnable"),
        (RunnableAssign, "mapper"),
    ):
        if isinstance(app, kind):
            return _replaced(app, field, with_stop(getattr(app, field), answer_key))
    return None


def _sequence_with_stop(app: RunnableSequence[Any, Any], answer_key: str) -> Any:
    """Stop in the last step, not counting those that only parse its result or pick from it."""
    steps = list(app.steps)
    last = len(steps) - 1
    while last and _only_reads_result(core_of(steps[last])):
        answer_key = _key_picked(core_of(steps[last])) or answer_key
        last -= 1
    if (stopping := with_stop(steps[last], answer_key)) is None:
        return None
    steps[last] = stopping
    return app.model_copy(update={"first": steps[0], "middle": steps[1:-1], "last": steps[-1]})


def _only_reads_result(step: Any) -> bool:
    """Whether a step is sure to do no more than that. An app's own parser may return documents."""
    if isinstance(step, RunnableLambda):
        return isinstance(function_of(step), itemgetter | attrgetter)
    return (isinstance(step, BaseLLMOutputParser) and is_stock(step)) or bool(_key_picked(step))


def _key_picked(step: Any) -> str | None:
    """The key in `.pick("key")` or `itemgetter("key")`."""
    key: Any = step.keys if isinstance(step, RunnablePick) else None
    if isinstance(step, RunnableLambda) and isinstance(getter := function_of(step), itemgetter):
        key = getter.__reduce__()[1][0]
    return key if isinstance(key, str) else None


def _branch_with_stop(app: RunnableBranch[Any, Any], answer_key: str) -> Any:
    """Stop in every arm, or in none."""
    arms = [(test, with_stop(arm, answer_key)) for test, arm in app.branches]
    default = with_stop(app.default, answer_key)
    if default is None or any(arm is None for _, arm in arms):
        return None
    return app.model_copy(update={"branches": arms, "default": default})


def _stock_chain_with_stop(app: Any) -> Any:
    """Stop at the stuffed prompt, or before the documents are spread over several."""
    if any(is_a(part, "StuffDocumentsChain") for part in vars(app).values()):
        return _with_handler(app, Stopper(lambda call: any(s.answers for s in ancestors(call))))
    return _with_handler(app, StopBeforeCombining())


def _message_history_with_stop(app: Any, answer_key: str) -> Any:
    """Its last step is a function that returns the user's chain, so put that chain in its place."""
    *loading, choosing = core_of(app.bound).steps
    chain = references(function_of(core_of(choosing))).get("runnable_sync")
    stopping = with_stop(chain, answer_key)
    return _replaced(app, "bound", stopping and RunnableSequence(*loading, stopping))


def _with_handler(app: Any, stopper: BaseCallbackHandler) -> Runnable[Any, Any]:
    return RunnableBinding(bound=app, config={"callbacks": [stopper]})


def _replaced(app: Any, field: str, value: Any) -> Any:
    return None if value is None else app.model_copy(update={field: value})


def _follows_search(call: Step) -> bool:
    record = call.record
    steps = tuple(record.steps or ())
    return record.documents is not None or any(step.documents is not None for step in steps)
