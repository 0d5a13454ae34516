"""Small wrong changes to a source file, and how to make one in a module that is already loaded."""

from __future__ import annotations
import __future__

import ast
import copy
import importlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

COMPARISONS = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
}
OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.Mult,
    ast.Pow: ast.Mult,
    ast.And: ast.Or,
    ast.Or: ast.And,
}
OPPOSITES = {"min": "max", "max": "min", "all": "any", "any": "all"}
NOT_RUN = ("annotation", "returns", "decorator_list")


@dataclass(frozen=True)
class Mutant:
    """`name` holds no line number, so it lasts until the code that it quotes is changed."""

    name: str
    path: Path
    scope: tuple[str, ...]  # the class and function that it is in, if any
    lines: range
    code: ast.stmt  # that function or assignment, changed
    source: str

    def apply(self) -> None:
        """In memory. A function is changed in place, so that whoever imported it is affected."""
        module = importlib.import_module(".".join(self.path.with_suffix("").parts))
        if isinstance(self.code, ast.FunctionDef):
            live = reduce(getattr, self.scope, module)
            live = getattr(live, "fget", getattr(live, "__func__", live))  # if it is decorated
            # New code needs the old one's free variables, and `super()` makes `__class__` one.
            free = [ast.Expr(ast.Name(name)) for name in live.__code__.co_freevars]
            function = _but(self.code, decorator_list=[], body=[*free, *self.code.body])
            holder, made = _but(ast.parse("class Holder: pass").body[0], body=[function]), {}
            exec(self._compiled([holder]), vars(module), made)
            changed = vars(made["Holder"])[self.code.name]
            live.__code__, live.__defaults__ = changed.__code__, changed.__defaults__
            live.__kwdefaults__ = changed.__kwdefaults__
            return
        assignments = filter(_assigns, ast.parse(self.source).body)
        later = [each for each in assignments if each.lineno > self.code.lineno]
        exec(self._compiled([self.code, *later]), vars(module))

    def _compiled(self, statements: list[ast.stmt]):
        tree = ast.parse("\n".join(map(ast.unparse, statements)))
        return compile(tree, "<mutant>", "exec", __future__.annotations.compiler_flag)


def mutants_of(path: Path, source: str) -> Iterator[Mutant]:
    seen: Counter[str] = Counter()
    for scope, unit in _units(ast.parse(source).body):
        for ancestry in _walk([unit]):
            node = ancestry[-1]
            statement = next(each for each in reversed(ancestry) if isinstance(each, ast.stmt))
            quoted = _quoted(ancestry)
            for wrong in _changes(node, ancestry[-2] if node is not unit else None):
                before, after = ast.unparse(quoted), ast.unparse(_with(quoted, node, wrong))
                name = " ".join(["/".join(path.parts[1:]), ".".join(scope)]).strip()
                name += f": {before} -> {after}"
                seen[name] += 1
                if seen[name] > 1:
                    name += f" (#{seen[name]})"
                lines = range(statement.lineno, node.end_lineno + 1)
                if isinstance(statement, ast.FunctionDef):  # a default value
                    lines = range(statement.lineno, statement.end_lineno + 1)
                yield Mutant(name, path, scope, lines, _with(unit, node, wrong), source)


def _assigns(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign | ast.AnnAssign)


def _units(body: list[ast.stmt], scope: tuple[str, ...] = ()):
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            yield from _units(statement.body, (*scope, statement.name))
        elif isinstance(statement, ast.FunctionDef):
            yield (*scope, statement.name), statement
        elif _assigns(statement) and not scope:
            yield scope, statement


def _walk(ancestry: list[ast.AST]) -> Iterator[list[ast.AST]]:
    """Each expression and statement, after all that it is inside."""
    if isinstance(ancestry[-1], ast.expr | ast.stmt):
        yield ancestry
    for field, value in ast.iter_fields(ancestry[-1]):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and field not in NOT_RUN:
                yield from _walk([*ancestry, child])


def _quoted(ancestry: list[ast.AST]) -> ast.AST:
    """A bare number says too little, so it is quoted with what is round it."""
    inner = ancestry[-1]
    for outer in reversed(ancestry[:-1]):
        bare = isinstance(inner, ast.Constant | ast.UnaryOp | ast.keyword)
        if not bare or hasattr(outer, "body") or isinstance(outer, ast.comprehension):
            break
        inner = outer
    return inner


def _with(tree: ast.AST, node: ast.AST, replacement: ast.AST) -> ast.AST:
    """A copy of `tree`, with `replacement` for `node`."""
    if tree is node:
        return replacement
    if not isinstance(tree, ast.AST):
        return tree
    fields = {}
    for field, value in ast.iter_fields(tree):
        if isinstance(value, list):
            fields[field] = [_with(each, node, replacement) for each in value]
        else:
            fields[field] = _with(value, node, replacement)
    return _but(tree, **fields)


def _but(node: ast.AST, **fields: object) -> ast.AST:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _changes(node: ast.AST, parent: ast.AST | None) -> Iterator[ast.AST]:
    if isinstance(node, ast.stmt):
        yield from _statement_changes(node)
    else:
        yield from _expression_changes(node)
    is_condition = getattr(parent, "test", None) is node
    if is_condition and not isinstance(node, ast.Compare | ast.UnaryOp):
        yield ast.UnaryOp(ast.Not(), node)


def _statement_changes(node: ast.stmt) -> Iterator[ast.AST]:
    match node:
        case ast.AugAssign(op=op) if type(op) in OPERATORS:
            yield _but(node, op=OPERATORS[type(op)]())
            yield ast.Pass()
        case ast.Return(value=value) if value is not None and ast.unparse(value) != "None":
            yield ast.Return(None)
        case ast.Expr(value=ast.Call()) | ast.Raise() | ast.Break() | ast.Continue():
            yield ast.Pass()
        case ast.Assign(targets=[target]) if "self." in ast.unparse(target):
            yield ast.Pass()


def _expression_changes(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                for other in COMPARISONS[type(op)]:
                    yield _but(node, ops=[*ops[:index], other(), *ops[index + 1 :]])
        case ast.BinOp(op=op) if type(op) in OPERATORS:
            yield _but(node, op=OPERATORS[type(op)]())
        case ast.BoolOp(op=op, values=values):
            yield _but(node, op=OPERATORS[type(op)]())
            for index in range(len(values)):
                yield _but(node, values=values[:index] + values[index + 1 :])
        case ast.UnaryOp(operand=operand) | ast.Call(func=ast.Name(id="abs"), args=[operand]):
            yield operand
        case ast.Call(func=ast.Name(id=name)) if name in OPPOSITES:
            yield _but(node, func=ast.Name(OPPOSITES[name]))
        case ast.Constant(value=int() | float() as value):
            yield ast.Constant(_other_number(value))


def _other_number(value: float) -> float:
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int) or value == 0 else value * 2
