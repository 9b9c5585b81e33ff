"""A LangChain model as the judge."""

import re
import warnings
from collections.abc import Collection
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable

from opengrade.integrations.langchain.messages import visible_text
from opengrade.judge.backend import Reply, Request
from opengrade.judge.borrowed import BorrowedModel
from opengrade.judge.dialect import messages
from opengrade.judge.questions import SCORE, Question
from opengrade.models.plain import dumps
from opengrade.pricing import stated_cost
from opengrade.tracing.record import suppressed

_SCHEMAS = ("bounded_schema", "json_schema")
_ANY_SCHEMA = Question("", "", {SCORE: (0, 1)}).schema(bounded=False)
_CACHE_WRITE = re.compile("cache_creation$|^ephemeral_")
_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


def backend_for(runnable: Any) -> "LangChainJudge | None":
    """None unless this is a model, bare or wrapped by `bind`, `with_retry` and their like."""
    model = runnable
    bound: list[Any] = []
    while not isinstance(model, BaseLanguageModel):
        if isinstance(model, RunnableBindingBase):
            bound.append({**model.kwargs, **model.config.get("configurable", {})})
            model = model.bound
        elif isinstance(model, DynamicRunnable):
            model = model.prepare()[0]
        elif isinstance(model, RunnableWithFallbacks):
            spares = filter(None, map(backend_for, model.fallbacks))
            bound.append([vars(spare.identify(None, None)) for spare in spares])
            model = model.runnable
        else:
            return None
    return LangChainJudge(runnable, model, bound)


class LangChainJudge(BorrowedModel):
    ladders = (_SCHEMAS, ("system",))

    def __init__(self, runnable: Any, model: BaseLanguageModel[Any], bound: list[Any]) -> None:
        super().__init__(model, described=model._identifying_params, wrappers=bound)
        self._wrapper = None if runnable is model else runnable
        if self._wrapper is not None or not _can_be_held(model):
            # Asking a wrapper for structured output would lose what it binds.
            self.dialect.refuse(*_SCHEMAS)

    def call(self, request: Request, features: Collection[str]) -> Reply:
        suppressed.set(True)
        model = self._wrapper or self.with_room(request)
        prompt = messages(request.question.instructions, request.prompt, features)
        if set(_SCHEMAS).intersection(features):
            schema = request.question.schema(bounded="bounded_schema" in features)
            model = _held_to(schema, model)
        return _reply(model.invoke(prompt))


def _can_be_held(model: Any) -> bool:
    """False where the provider can't force a schema, as Claude can't while it thinks.

    LangChain then warns, and adds a step that throws away a verdict that was written as text.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return not isinstance(_held_to(_ANY_SCHEMA, model), RunnableSequence)


def _held_to(schema: dict[str, Any], model: Any) -> Any:
    """The model as its provider binds it to a schema, or as it is if the provider can't.

    The chain around it is left out. It would run the model on a pool thread, and a call that
    hangs there keeps the process from exiting.
    """
    named = {"title": "verdict", "description": "Give your verdict.", **schema}
    try:
        return model.with_structured_output(named, include_raw=True).first.steps__["raw"]
    except (NotImplementedError, TypeError, ValueError, AttributeError, KeyError):
        return model


def _reply(message: Any) -> Reply:
    if not isinstance(message, AIMessage):
        return Reply(str(getattr(message, "text", message)))
    calls = "".join(dumps(call["args"]).decode() for call in message.tool_calls)
    text = calls or visible_text(message) or message.additional_kwargs.get("refusal") or ""
    metadata = message.response_metadata
    finish = next((metadata[key] for key in _FINISH_KEYS if metadata.get(key)), None)
    finish = finish or (metadata.get("incomplete_details") or {}).get("reason")
    if (usage := message.usage_metadata) is None:
        return Reply(text, finish)
    read = usage["input_tokens"]
    cached: dict[str, Any] = dict(usage.get("input_token_details") or {})
    return Reply(
        text,
        finish,
        prompt_tokens=read,
        completion_tokens=max(usage["output_tokens"], usage["total_tokens"] - read),
        # A service tier puts its name before these keys.
        cache_read_tokens=sum(n or 0 for key, n in cached.items() if key.endswith("cache_read")),
        cache_write_tokens=sum(n or 0 for key, n in cached.items() if _CACHE_WRITE.search(key)),
        cost_usd=stated_cost(metadata.get("token_usage") or metadata),
        model=metadata.get("model_name") or metadata.get("model"),
    )
