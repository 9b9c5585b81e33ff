"""What input a runnable takes, read from its structure.

LangChain's own input schemas miss keys that only a later step reads, fail for most graph states
on Python 3.11, and need source files for lambdas.
"""

import inspect
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field, is_dataclass
from operator import itemgetter
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.prompts import BasePromptTemplate, MessagesPlaceholder
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import (
    Runnable,
    RunnableBranch,
    RunnableGenerator,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    RunnableSequence,
)
from langchain_core.runnables.passthrough import RunnableAssign, RunnablePick
from langchain_core.tools import BaseTool
from pydantic import BaseModel, RootModel

from opengrade.integrations.bytecode import uses_of
from opengrade.integrations.langchain.parts import (
    core_of,
    function_of,
    is_a,
    is_app_function,
    references,
    wrapped,
)
from opengrade.integrations.langchain.turns import form_of_last
from opengrade.models.names import history_key
from opengrade.models.signatures import read_signature, read_type_hints

_AGENT_KEYS = ("agent_scratchpad", "intermediate_steps")
_MAX_CALL_DEPTH = 3


@dataclass
class Needs:
    """The input that a runnable takes. With no keys it is text, or messages if `takes_messages`."""

    keys: dict[str, str] = field(default_factory=dict)
    """Each key's form: `text`, `messages`, `dicts`, `pairs`, `lines`, `dict`, or empty."""
    required: set[str] = field(default_factory=set)
    takes_text: bool = False
    takes_messages: bool = False
    takes_dict: bool = False
    model: type | None = None
    """The class that the keys must be made into."""

    def __or__(self, other: "Needs") -> "Needs":
        keys = {key: self.keys.get(key) or form for key, form in (self.keys | other.keys).items()}
        keys |= {key: form for key, form in other.keys.items() if form == "messages"}
        return Needs(
            keys,
            self.required | other.required,
            self.takes_text or other.takes_text,
            self.takes_messages or other.takes_messages,
            self.takes_dict or other.takes_dict,
            self.model or other.model,
        )

    def without(self, names: Iterable[str]) -> "Needs":
        """The same needs, as a dict, less the keys that an earlier step supplies."""
        dropped = set(names)
        keys = {key: form for key, form in self.keys.items() if key not in dropped}
        return Needs(keys, self.required - dropped, takes_dict=True)

    def optional(self) -> "Needs":
        """The same keys, none of them required."""
        return Needs(self.keys, set(), self.takes_text, self.takes_messages, self.takes_dict)


def needs_of(runnable: Any, depth: int = 0) -> Needs:
    """Work out what input a runnable takes. `depth` counts the functions looked into so far."""
    if is_a(runnable, "RunnableWithMessageHistory"):
        return _of_message_history(runnable)
    if (inner := wrapped(runnable)) is not None:
        declared = _of_type(getattr(runnable, "custom_input_type", None))
        declared.model = None  # `with_types` describes the input and doesn't convert it.
        return declared if declared.keys or declared.takes_text else needs_of(inner, depth)
    if isinstance(runnable, BaseRetriever):
        return Needs(takes_text=True)
    if isinstance(runnable, BaseLanguageModel):
        return Needs(takes_messages=True)
    if isinstance(runnable, BasePromptTemplate):
        return _of_prompt(runnable)
    if isinstance(runnable, RunnableSequence):
        return _of_steps(runnable.steps, depth)
    if isinstance(runnable, RunnableAssign):
        return needs_of(runnable.mapper, depth).without(())
    if isinstance(runnable, RunnableParallel):
        return _union(needs_of(step, depth) for step in runnable.steps__.values())
    if isinstance(runnable, RunnableBranch):
        arms = [*(part for pair in runnable.branches for part in pair), runnable.default]
        return _union(needs_of(arm, depth) for arm in arms).optional()
    if isinstance(runnable, RunnableLambda | RunnableGenerator):
        return needs_of_function(function_of(runnable), depth)
    return _of_other(runnable, depth)


def _of_other(runnable: Any, depth: int) -> Needs:
    if isinstance(runnable, RunnablePassthrough):
        return Needs()
    if isinstance(runnable, RunnablePick):
        return _required([runnable.keys] if isinstance(runnable.keys, str) else runnable.keys)
    if isinstance(runnable, BaseTool):
        return Needs(dict.fromkeys(runnable.args, ""))
    if is_a(runnable, "Pregel"):
        return _of_graph(runnable)
    if is_a(runnable, "Chain"):
        return _of_legacy_chain(runnable, depth)
    return needs_of_function(runnable.invoke, depth + 1)


def _union(several: Iterable[Needs]) -> Needs:
    union = Needs()
    for needs in several:
        union |= needs
    return union


def _required(keys: Iterable[str]) -> Needs:
    forms = dict.fromkeys(keys, "")
    return Needs(forms, set(forms))


def _of_steps(steps: list[Any], depth: int) -> Needs:
    """The needs of a sequence: its first step's, and later ones' if the input is passed on."""
    if not steps:
        return Needs()
    first, needs = core_of(steps[0]), needs_of(steps[0], depth)
    if isinstance(first, RunnableSequence):
        return needs | _of_steps([*first.steps, *steps[1:]], depth)
    if isinstance(first, RunnableAssign):
        return needs | _of_steps(steps[1:], depth).without(first.mapper.steps__)
    if isinstance(first, RunnablePassthrough):
        return _of_steps(steps[1:], depth)
    if isinstance(first, RunnableLambda) and _uses_whole(function_of(first)):
        later = _of_steps(steps[1:], depth)
        if needs.keys or needs.takes_dict:
            key = history_key(later.keys)
            return needs | Needs({key: later.keys[key]} if key else {})
    return needs


def _of_prompt(prompt: BasePromptTemplate[Any]) -> Needs:
    keys = dict.fromkeys(prompt.input_variables, "text")
    for message in getattr(prompt, "messages", ()):
        if isinstance(message, MessagesPlaceholder):
            keys[message.variable_name] = "messages"
    return Needs(keys, set(prompt.input_variables), takes_dict=True)


def _of_message_history(runnable: Any) -> Needs:
    if runnable.input_messages_key is None:
        return Needs(takes_messages=True)
    key = runnable.input_messages_key
    return Needs({key: "text"}, {key})


def _of_legacy_chain(chain: Any, depth: int) -> Needs:
    needs = _required(chain.input_keys)
    agent = getattr(getattr(chain, "agent", None), "runnable", None)
    inner = getattr(getattr(chain, "llm_chain", chain), "prompt", None) or agent
    if isinstance(inner, Runnable) and (agent is not None or is_a(chain, "LLMChain")):
        needs |= needs_of(inner, depth).without(_AGENT_KEYS)
    return needs.without(getattr(chain.memory, "memory_variables", ()))


def _of_graph(graph: Any) -> Needs:
    builder = getattr(graph, "builder", None)
    if builder is None:
        node = next(iter(graph.nodes.values())).bound
        return needs_of_function(function_of(node))
    schema = getattr(builder, "input_schema", None) or builder.input  # its name before 0.5
    channels = builder.schemas[schema]
    if "__root__" in channels:
        if _of_type(schema).takes_dict:
            return Needs(dict.fromkeys(_keys_of_nodes(builder), ""), takes_dict=True)
        return Needs(takes_messages=True)
    keys = {key: _form(getattr(channel, "typ", None)) for key, channel in channels.items()}
    declared = _of_type(schema)
    needs = Needs({key: declared.keys.get(key) or form for key, form in keys.items()})
    needs.required = declared.required & keys.keys()
    return needs


def _keys_of_nodes(builder: Any) -> list[str]:
    """The keys that a graph's nodes read, for a state that is a plain dict."""
    nodes = [node.runnable for node in builder.nodes.values()]
    return [key for node in nodes for key in needs_of_function(function_of(node)).keys]


def keys_read_first(graph: Any) -> list[str]:
    """The keys that a graph's first nodes read."""
    builder = getattr(graph, "builder", None)
    if builder is None:
        return []
    first = [builder.nodes[end].runnable for start, end in builder.edges if start == "__start__"]
    first += [branch.path for branch in builder.branches.get("__start__", {}).values()]
    functions = [function_of(node) for node in first if is_a(node, "RunnableCallable")]
    return [name for function in functions for _, name in _uses(function) if name]


def needs_of_function(function: Any, depth: int = 0) -> Needs:
    """Work out what input a function takes, from its annotation or else from what it reads."""
    if isinstance(function, itemgetter):
        return _required(key for key in function.__reduce__()[1] if isinstance(key, str))
    parameter = _first_parameter(function)
    declared = _of_type(read_type_hints(function).get(parameter))
    if declared.keys or declared.takes_text or declared.takes_messages:
        return declared
    read = Needs({name: "" for kind, name in _uses(function) if kind == "key"})
    if ("index", "") in _uses(function) and is_app_function(function):
        read.takes_messages = form_of_last(function.__code__) == "messages"
    if depth < _MAX_CALL_DEPTH:
        read |= _of_callees(function, depth + 1, has_keys=bool(read.keys) or declared.takes_dict)
    return declared | read


def _of_callees(function: Any, depth: int, *, has_keys: bool) -> Needs:
    """The needs of what a function hands its input to: a runnable that it returns or calls."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return Needs()
    named = references(function).values()
    runnables = [value for value in named if isinstance(value, Runnable)]
    invokes = not {"invoke", "ainvoke", "stream", "astream"}.isdisjoint(code.co_names)
    if invokes and not _uses_whole(function):
        return Needs()
    callees = [needs_of(runnable, depth) for runnable in runnables]
    if _uses_whole(function) and not runnables:
        callees = [needs_of_function(f, depth) for f in named if inspect.isfunction(f)]
    if has_keys:
        keys = _union(callees).keys
        return Needs({key: keys[key] for key in keys if history_key([key])})
    # One that builds a dict for its callee takes something else itself.
    union = _union(callees).optional()
    named_keys = {key for const in code.co_consts for key in _as_tuple(const)}
    builds = not named_keys.isdisjoint(union.keys)
    return Needs() if builds or union.takes_text else Needs(union.keys, takes_dict=union.takes_dict)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _first_parameter(function: Any) -> str:
    try:
        return next(iter(read_signature(function).parameters), "")
    except (TypeError, ValueError):
        return ""


def _uses(function: Any) -> list[tuple[str, str]]:
    plain = inspect.unwrap(getattr(function, "func", function))
    code = getattr(plain, "__code__", None) or getattr(type(plain).__call__, "__code__", None)
    return [] if code is None else uses_of(code, _first_parameter(function))


def _uses_whole(function: Any) -> bool:
    return ("whole", "") in _uses(function)


def _of_type(kind: Any) -> Needs:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = kind.model_fields
        if issubclass(kind, RootModel):
            return _of_type(fields["root"].annotation)
        required = {name for name, info in fields.items() if info.is_required()}
        return Needs(
            {name: _form(fields[name].annotation) for name in fields}, required, model=kind
        )
    if isinstance(kind, type) and (is_dataclass(kind) or hasattr(kind, "__total__")):
        keys = {name: _form(hint) for name, hint in read_type_hints(kind).items()}
        return Needs(keys, model=kind if is_dataclass(kind) else None)
    form = _form(kind)
    return Needs({}, set(), form == "text", form == "messages", form == "dict")


def _form(hint: Any) -> str:
    """Name the form of value that a type hint describes, as in `Needs.keys`."""
    if (typing.get_origin(hint) or hint) is dict:
        return "dict"
    name = (hint.__name__ if isinstance(hint, type) else str(hint)).lower().replace("typing.", "")
    if "message" in name:
        return "messages"
    if name.replace(" | none", "") in ("str", "optional[str]"):
        return "text"
    members = {"[tuple": "pairs", "[dict": "dicts", "list[str]": "lines"}
    return next((form for mark, form in members.items() if mark in name), "")
