"""Facts about an app's functions, read without running them.

They come from bytecode, since code typed into a prompt or a notebook may have no source.
"""

import dis
from types import CodeType

_LOADS_LOCAL = ("LOAD_FAST", "LOAD_DEREF", "STORE_FAST_LOAD_FAST")
_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_DECIDES = ("POP_JUMP", "JUMP_IF", "CHECK_EXC_MATCH")


def instructions(code: CodeType) -> list[dis.Instruction]:
    """Disassemble code, leaving out the prefixes of large arguments."""
    return [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]


def uses_of(code: CodeType, variable: str) -> list[tuple[str, str]]:
    """Each use of a variable: a `key` or an `attribute` with its name, an `index`, or `whole`."""
    ops = instructions(code)
    uses = []
    for before, load, use, after in zip(ops, ops[1:], ops[2:], [*ops[3:], ops[-1]], strict=False):
        loaded = load.argval[-1] if isinstance(load.argval, tuple) and load.argval else load.argval
        if load.opname.startswith(_LOADS_LOCAL) and loaded == variable:
            gets = (before.argval, use.opname) == ("getattr", "LOAD_CONST")
            uses.append(("attribute", use.argval) if gets else _use(use, after))
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and variable in inner.co_freevars:
            uses += uses_of(inner, variable)
    return uses


def _use(use: dis.Instruction, after: dis.Instruction) -> tuple[str, str]:
    if use.opname in _LOADS_ATTRIBUTE:
        gets = use.argval == "get" and after.opname == "LOAD_CONST"
        return ("key", str(after.argval)) if gets else ("attribute", use.argval)
    subscripts = is_subscript(after)
    if use.opname == "LOAD_CONST" and isinstance(use.argval, str) and subscripts:
        return "key", use.argval
    return "index" if subscripts and isinstance(use.argval, int) else "whole", ""


def is_subscript(op: dis.Instruction) -> bool:
    """Whether an instruction is `a[b]`. Python 3.14 spells it differently."""
    return op.opname == "BINARY_SUBSCR" or (op.opname == "BINARY_OP" and op.argrepr == "[]")


def keys_read(code: CodeType, variable: str) -> list[str]:
    """The names in `variable.name`, `variable.get("name")` and `variable["name"]`, in order."""
    return list(dict.fromkeys(name for _, name in uses_of(code, variable) if name))


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that a function names, its comprehensions included."""
    inner = (const for const in code.co_consts if isinstance(const, CodeType))
    return [*code.co_names, *(name for const in inner for name in names_in(const))]
