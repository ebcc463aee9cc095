"""Which names are the user's, and which of them a piece of code uses."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType
from typing import Any

from hive_nb.text import did_you_mean

WORD = re.compile(r"[^\W\d]\w*")
_MENTION = re.compile(r"\B@([^\W\d]\w{0,99})\b")
_MOST_LOOKED_UP = 5
_IPYTHONS = re.compile(r"In|Out|exit|quit|get_ipython|_+|_i+|_i?\d+|_[iod]h|_exit_code|__\w+__")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ONLY_SHOW = frozenset({"head", "tail", "describe", "info", "plot", "show", "sum", "mean", "count", "agg"})
_CHANGE = frozenset(
    {"pop", "popitem", "popleft", "setdefault", "fit", "fit_transform", "partial_fit", "fit_predict", "append"}
    | {"extend", "insert", "remove", "clear", "update", "add", "discard", "sort", "reverse", "fill", "put"}
)
_HARMLESS_FUNCTIONS = {*vars(builtins), "display"} - {"next", "setattr", "delattr", "exec", "eval"}
_NAMESPACES = ("globals", "locals", "vars", "dir")


def is_users(name: Any, value: Any) -> bool:
    """Neither IPython's own nor Hive's."""
    if type(name) is not str or not name.isidentifier() or _IPYTHONS.fullmatch(name):
        return False
    if name == "open" and callable(value):
        return False
    module = (value if issubclass(type(value), type) else type(value)).__module__
    return issubclass(type(value), str) or not (isinstance(module, str) and module.startswith("hive_nb."))


def visible_names(namespace: Mapping[str, Any]) -> list[str]:
    """The names that a model is told of, sorted."""
    return sorted(name for name, value in dict(namespace).items() if is_users(name, value) and name[0] != "_")


def misspelt_mention(prompt: str, namespace: Mapping[str, Any]) -> str | None:
    """A warning of the first `@name` that is no variable, but is much like one."""
    missing = (name for name in dict.fromkeys(_MENTION.findall(prompt)) if name not in namespace)
    for name in islice(missing, _MOST_LOOKED_UP):
        if suggestion := did_you_mean(name, visible_names(namespace)):
            return f"There is no variable {name}.{suggestion}"
    return None


@dataclass
class Usage:
    """What some statements do with names, as far as their text shows."""

    reads: set[str] = field(default_factory=set)
    """Used before the code itself has bound them."""
    quoted: set[str] = field(default_factory=set)
    """Words in strings, which may be names too: `df.query("x > @cut")`, `from sales`."""
    imports: dict[str, str] = field(default_factory=dict)
    """The names that imports bind, each with its full path."""
    dotted: set[str] = field(default_factory=set)
    """Chains such as `scipy.stats`, which may be submodules."""
    defines_functions: bool = False
    may_mutate: bool = False
    open_lookups: int = 0
    """Uses of `globals()` and the like that could reach any name."""

    @property
    def named(self) -> set[str]:
        return self.reads | self.quoted


def usage(statements: Iterable[ast.stmt]) -> Usage:
    found = Usage()
    _note_reads(found, statements, set())
    return found


def _note_reads(found: Usage, statements: Iterable[ast.stmt], bound: set[str]) -> None:
    """`bound` holds the names that are sure to have been bound by now."""
    for statement in statements:
        blocks = [getattr(statement, part, []) for part in ("body", "handlers", "orelse", "finalbody")]
        nested = {id(inner) for block in blocks for inner in block}
        stored = set()
        for node, local in _own_nodes(statement, nested, frozenset()):
            _note_node(found, node, bound | local if local else bound)
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node.id not in local:
                stored.add(node.id)
            elif isinstance(node, ast.alias):
                stored.add(node.asname or node.name.partition(".")[0])
            elif isinstance(node, ast.arg) and isinstance(statement, _DEFINITIONS):
                stored.add(node.arg)
        if isinstance(statement, _DEFINITIONS):
            _note_reads(found, statement.body, bound | stored | {statement.name})
            stored = {statement.name}
        else:
            for block in blocks:
                _note_reads(found, block, bound | stored)
        if isinstance(statement, _DEFINITIONS) or not nested:
            bound |= stored


def _own_nodes(node: ast.AST, nested: set[int], local: frozenset[str]) -> Iterator[tuple[ast.AST, frozenset[str]]]:
    """A statement's nodes outside its blocks, each with the names that a lambda or comprehension gives it."""
    pending = [(node, local)]
    while pending:
        node, local = pending.pop()
        if isinstance(node, ast.Lambda):
            local |= {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        elif isinstance(node, _COMPREHENSIONS):
            pending.append((node.generators[0].iter, local))
            targets = [part for loop in node.generators for part in ast.walk(loop.target)]
            local |= {part.id for part in targets if isinstance(part, ast.Name)}
        yield node, local
        pending += [(child, local) for child in ast.iter_child_nodes(node) if id(child) not in nested]


def _note_node(found: Usage, node: ast.AST, bound: set[str]) -> None:
    match node:
        case ast.Name(id=name, ctx=ast.Load() | ast.Del()):
            found.reads |= {name} - bound
        case ast.AugAssign(target=ast.Name(id=name)):
            found.reads |= {name} - bound
            found.may_mutate = True
        case ast.Constant(value=str(text)):
            found.quoted |= set(WORD.findall(text)) - bound
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
            found.may_mutate = True
        case ast.keyword(arg="inplace" | "out"):
            found.may_mutate = True
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=called, value=owner))):
            is_chained = any(isinstance(part, ast.Call) for part in ast.walk(owner))  # df.groupby("a").x.std()
            found.may_mutate |= called not in _ONLY_SHOW and not is_chained
        case ast.Call(func=ast.Name(id=called), args=arguments):
            found.may_mutate |= called not in _HARMLESS_FUNCTIONS
            is_built = called in ("eval", "exec") and not all(isinstance(a, ast.Constant) for a in arguments[:1])
            found.open_lookups += is_built or (called in _NAMESPACES and not arguments)
        case (
            ast.Compare(left=ast.Constant(), comparators=[ast.Call(func=ast.Name(id=called), args=[])])
            | ast.Subscript(value=ast.Call(func=ast.Name(id=called), args=[]), slice=ast.Constant())
        ):
            found.open_lookups -= called in _NAMESPACES  # `"df" in globals()` quotes the one name that it needs.
        case ast.Attribute(attr=attribute):
            found.may_mutate |= attribute in _CHANGE or attribute == "pipe"
            if chain := _chain(node):
                found.dotted.add(chain)
        case ast.Import(names=aliases):
            for alias in aliases:
                package = alias.name.partition(".")[0]
                found.imports[alias.asname or package] = alias.name if alias.asname else package
        case ast.ImportFrom(module=module, names=aliases):
            found.imports |= {alias.asname or alias.name: f"{module}.{alias.name}" for alias in aliases}
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Lambda():
            found.defines_functions = True


def quoted_in(code: CodeType) -> set[str]:
    """The words in a function's strings, which may be names as in `Usage.quoted`."""
    words: set[str] = set()
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            words |= quoted_in(constant)
        elif isinstance(constant, str):
            words.update(WORD.findall(constant))
    return words


def _chain(node: ast.AST) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""
