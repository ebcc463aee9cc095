"""Reads and mends the code that a small model wrote. Nothing here runs it."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath

from hive_nb.providers.local import slips
from hive_nb.providers.local.transcript import columns
from hive_nb.providers.local.wishes import requested_names

UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
"""What `ast` raises for broken code, or for code nested too deeply."""
_ANY_FILE = re.compile(r"(?:your_)?(?:data(?:set)?|df|file)")
_MAKES_DATA = re.compile(r"read_\w+|DataFrame|load_\w+")


def mended(code: str, question: str, variables: dict[str, list[str]], earlier: Sequence[str]) -> str:
    """`code`, working on the user's data. Raises one of `UNREADABLE`."""
    statements = list(_on_loaded_data(ast.parse(code).body, question, variables))
    if not statements:
        raise ValueError("the code computes nothing from the loaded data")
    statements = _definitions(statements, variables, earlier) + statements
    if variables and not requested_names(question) and _only_recites(statements, variables):
        raise ValueError(f"the values are made up. Compute them from {', '.join(list(variables)[:3])}")
    statements = slips.imports(_names(statements, ast.Load) - _bound(statements) - variables.keys()) + statements
    # Where the description leaves columns out, the one that the code names may be among them.
    whole = {name: columns(lines) for name, lines in variables.items() if "left out)" not in "".join(lines[:2])}
    slips.respell_columns(statements, whole)
    rewritten = "\n".join(map(ast.unparse, statements))
    return code.strip() if is_same(code, rewritten) else rewritten


def _only_recites(statements: Sequence[ast.stmt], variables: Collection[str]) -> bool:
    """As `print("The mean is 2.45")` does, whose output would pass for a result."""
    nodes = list(_nodes(statements))
    unbound = _names(statements, ast.Load) - (_names(statements, ast.Store) - set(variables)) - {"print", "round"}
    computes = unbound or any(isinstance(node, ast.BinOp | ast.Compare | ast.Attribute) for node in nodes)
    return not computes and any(isinstance(node, ast.Constant) and re.search(r"\d", str(node.value)) for node in nodes)


def names_used(code: str) -> set[str]:
    return _names(_parsed(code), ast.Load)


def names_changed(code: str) -> set[str]:
    return _changed(_parsed(code))


def is_same(code: str, other: str) -> bool:
    return list(map(ast.dump, _parsed(code))) == list(map(ast.dump, _parsed(other)))


def _on_loaded_data(statements: list[ast.stmt], question: str, variables: dict[str, list[str]]) -> Iterator[ast.stmt]:
    """Without lines such as `df = pd.read_csv("data.csv")`, which put other data in place of the user's."""
    derived = set(variables)
    for statement in statements:
        match statement:
            case _ if _names([statement], ast.Load) & derived:
                derived |= _changed([statement])
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr=maker)) as call) if _MAKES_DATA.fullmatch(
                maker
            ):
                file = str(call.args[0].value) if call.args and isinstance(call.args[0], ast.Constant) else ""
                is_asked_for = bool(file) and file in question
                if name in variables and not (is_asked_for and name in requested_names(question)):
                    continue
                if file and variables and not is_asked_for:
                    meant = PurePath(file).stem
                    if len(variables) == 1 and meant not in variables and _ANY_FILE.fullmatch(meant):
                        (meant,) = variables
                    if meant in variables:
                        yield ast.parse(f"{name} = {meant}").body[0]
                    continue
        yield statement


def _definitions(statements: list[ast.stmt], variables: Collection[str], earlier: Sequence[str]) -> list[ast.stmt]:
    """The lines of earlier cells' code that this code builds on: what they made is gone by now."""
    needed: set[str] = set()
    for statement in reversed(statements):
        needed = (needed - _bound([statement])) | _free(statement)
    found: list[ast.stmt] = []
    for statement in reversed([line for code in earlier for line in _parsed(code)]):
        needed -= set(variables)
        if _changed([statement]) & needed:
            found.insert(0, statement)
            needed = (needed - _bound([statement])) | _free(statement)
    return found


def with_echo(code: str) -> str:
    """With prints for its results, if it would show nothing."""
    statements = _parsed(code)
    if "print" in _names(statements, ast.Load) or not isinstance(statements[-1], ast.Assign):
        return code
    shown = [
        name
        for index, statement in enumerate(statements)
        if isinstance(statement, ast.Assign)
        for name in sorted(_changed([statement]) - _names(statements[index + 1 :], ast.Load))
    ]
    return code + "".join(f"\nprint('{name}:', {name})" for name in dict.fromkeys(shown))


def _parsed(code: str) -> list[ast.stmt]:
    with contextlib.suppress(*UNREADABLE):
        return ast.parse(code).body
    return []


def _nodes(statements: Sequence[ast.AST]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def _names(statements: Sequence[ast.AST], use: type[ast.expr_context]) -> set[str]:
    return {node.id for node in _nodes(statements) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def _free(statement: ast.stmt) -> set[str]:
    """The names that must exist before the statement runs."""
    own: list[ast.AST] = [node.target for node in ast.walk(statement) if isinstance(node, ast.For | ast.comprehension)]
    if isinstance(statement, ast.If):
        own += statement.body
    arguments = {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}
    return _names([statement], ast.Load) - _names(own, ast.Store) - arguments


def _bound(statements: Sequence[ast.stmt]) -> set[str]:
    names = _names(statements, ast.Store)
    for node in _nodes(statements):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
    return names


def _changed(statements: Sequence[ast.stmt]) -> set[str]:
    """The names that are bound, or whose values are written to."""
    names = _bound(statements)
    for node in _nodes(statements):
        match node:
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
                names |= _root(node)
            case ast.Call(ast.Attribute(attr=method) as function, _, keywords):
                if method in ("insert", "append") or any(keyword.arg == "inplace" for keyword in keywords):
                    names |= _root(function)
    return names


def _root(node: ast.expr) -> set[str]:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()
