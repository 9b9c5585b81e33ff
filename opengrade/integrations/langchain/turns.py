"""The form in which an app's code reads a conversation whose type it doesn't declare."""

import dis
from collections.abc import Iterator
from itertools import pairwise, takewhile
from types import CodeType
from typing import Any

from langchain_core.retrievers import BaseRetriever

from opengrade.integrations.bytecode import instructions, is_subscript, uses_of
from opengrade.integrations.langchain.parts import is_app_function, parts_of
from opengrade.models.names import history_key

_SPEAKERS = ("role", "speaker", "sender", "who", "author")
_COMPUTES = ("GET_ITER", "MAKE_FUNCTION", "LOAD_GLOBAL", "LOAD_DEREF")
_READS_VARIABLE = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")


def form_read(app: Any, key: str) -> str:
    """Find how the app reads a history: `dicts`, `pairs`, `roles`, `lines`, or as messages."""
    codes = [part.__code__ for part in parts_of(app, (BaseRetriever,)) if is_app_function(part)]
    forms = [_form_of_member(*loop) for code in codes for loop in _loops_over(code, key)]
    forms += [form_of_last(code) for code in codes if key == "messages"]
    forms += [form for code in codes for form in _hints(code, key)]
    return "" if "messages" in forms else next(filter(None, forms), "")


def form_of_last(code: CodeType) -> str:
    """Tell `turns[-1].content` (`messages`) from `turns[-1]["content"]` (`dicts`)."""
    ops = instructions(code)
    for index, read in zip(ops, ops[2:], strict=False):
        if index.argval == -1 and read.argval == "content":
            return "dicts" if read.opname == "LOAD_CONST" else "messages"
    return ""


def _hints(code: CodeType, key: str) -> Iterator[str]:
    """Yield `dicts` where code reads a `["role"]`, and `lines` where it joins the turns."""
    ops = instructions(code)
    for index, (op, after) in enumerate(pairwise(ops)):
        if isinstance(op.argval, CodeType):
            yield from _hints(op.argval, key)
        elif op.argval == "role" and is_subscript(after):
            yield "dicts"
        elif op.argval == "join":
            argument = list(takewhile(lambda o: "CALL" not in o.opname, ops[index + 1 :]))
            is_plain = not any(o.opname.startswith(_COMPUTES) for o in argument)
            if is_plain and any(o.argval == key for o in argument):
                yield "lines"


def _loops_over(code: CodeType, key: str) -> Iterator[tuple[CodeType, list[dis.Instruction]]]:
    """For each loop over the conversation, its code and the instructions from its target on."""
    ops, inner, is_subject = instructions(code), code, False
    for index, (op, after) in enumerate(pairwise(ops)):
        name = op.argval[-1] if isinstance(op.argval, tuple) and op.argval else op.argval
        if isinstance(name, CodeType):
            inner = name
        elif op.opname == "GET_ITER" and is_subject:
            body = instructions(inner) if "CALL" in after.opname else ops[index:]
            start = next((n for n, first in enumerate(body) if first.opname == "FOR_ITER"), None)
            if start is not None:
                yield inner if "CALL" in after.opname else code, body[start + 1 :]
        elif isinstance(name, str) and (name == key or history_key([name])):
            is_subject = not any(o.argval in ("enumerate", "zip") for o in ops[:index][-3:])
        elif op.opname.startswith(_READS_VARIABLE):
            is_subject = False


def _form_of_member(code: CodeType, ops: list[dis.Instruction]) -> str:
    """Find the form of a turn from how a loop unpacks or reads it."""
    target = ops[1 if ops[0].opname == "UNPACK_SEQUENCE" else 0].argval
    name = str(target[0] if isinstance(target, tuple) else target)
    if ops[0].opname == "UNPACK_SEQUENCE":
        return "" if ops[0].argval != 2 else "roles" if name in _SPEAKERS else "pairs"
    uses = uses_of(code, name)
    if ("attribute", "content") in uses:
        return "messages"
    if ("key", "content") in uses:
        return "dicts"
    return "pairs" if ("index", "") in uses else ""
