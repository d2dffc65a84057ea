"""The first-order change of formulas along a step in the coefficients, for NumPy and the kernel."""

import ast
from functools import cache
from types import CodeType
from typing import Any

from gpukin.core.arrays import Array

_ZERO = "splat(0.0)"


class Changes:
    """Forward differentiation of lines of `Formulas`, as assignments valid in C++ and in Python.

    Each distinct operation is assigned once. A change that is always 0 is None, and costs nothing.
    """

    def __init__(self, lines: tuple[str, ...]) -> None:
        self._variables: dict[str, str] = {}
        changes = [self._visit(ast.parse(line, mode="eval").body)[1] for line in lines]
        self._assignments = [f"{name} = {text}" for text, name in self._variables.items()]
        self._outputs = [f"change[{i}] = {one or _ZERO}" for i, one in enumerate(changes)]
        program = "\n".join([*self._assignments, *self._outputs])
        self._code: CodeType = compile(program, "<changes>", "exec")

    def source(self) -> str:
        """The kernel's function."""
        statements = [*(f"const real {one}" for one in self._assignments), *self._outputs]
        body = "".join(f"    {one};\n" for one in statements)
        return (
            "DEVICE void changes(const Solution& solution, const float (&constants)[CONSTANTS],\n"
            "                    const real (&step)[COEFFICIENTS], real (&change)[JUDGED]) {\n"
            f"{body}}}\n"
        )

    def evaluate(self, scope: dict[str, Any], step: Array) -> list[Array]:
        """Each line's change, for a `step` with the coefficients along its first axis."""
        change: list[Any] = [None] * len(self._outputs)
        exec(self._code, scope | {"step": step, "change": change})
        return change

    def _assign(self, text: str) -> str:
        return self._variables.setdefault(text, f"v{len(self._variables)}")

    def _visit(self, node: ast.expr) -> tuple[str, str | None]:
        """The names of a node's value and of its change."""
        match node:
            case ast.Subscript(value=ast.Attribute(attr="coefficient"), slice=index):
                return ast.unparse(node), f"step[{ast.unparse(index)}]"
            case ast.UnaryOp(operand=operand):
                value, change = self._visit(operand)
                return self._assign(f"-{value}"), self._sum(None, "-", change)
            case ast.BinOp(left=left, op=operator, right=right):
                return self._arithmetic(*self._visit(left), operator, *self._visit(right))
            case ast.Call(func=ast.Name(id=name), args=arguments) if name != "splat":
                return self._function(name, [self._visit(one) for one in arguments])
        return ast.unparse(node), None

    def _arithmetic(
        self, a: str, da: str | None, operator: ast.operator, b: str, db: str | None
    ) -> tuple[str, str | None]:
        if isinstance(operator, ast.Mult):
            change = self._sum(self._times(da, b), "+", self._times(db, a))
            return self._assign(f"{a} * {b}"), change
        if isinstance(operator, ast.Div):
            inverse = self._inverse(b)
            value = self._assign(f"{a} * {inverse}")
            return value, self._times(self._sum(da, "-", self._times(db, value)), inverse)
        sign = "+" if isinstance(operator, ast.Add) else "-"
        return self._assign(f"{a} {sign} {b}"), self._sum(da, sign, db)

    def _function(
        self, name: str, arguments: list[tuple[str, str | None]]
    ) -> tuple[str, str | None]:
        (a, da), (b, db) = arguments[0], arguments[-1]
        value = self._assign(f"{name}({', '.join(one for one, _ in arguments)})")
        if not (da or db):
            return value, None
        match name:
            case "logarithm":
                return value, self._times(da, self._inverse(a))
            case "exponential":
                return value, self._times(da, value)
            case "square_root":
                return value, self._times(da, self._assign(f"splat(0.5) / {value}"))
            case "magnitude":
                return value, self._assign(f"select({a} < splat(0.0), -{da}, {da})")
            case "larger":
                return value, self._assign(f"select({a} > {b}, {da or _ZERO}, {db or _ZERO})")
        return value, db  # of if_positive

    def _inverse(self, value: str) -> str:
        return self._assign(f"splat(1.0) / {value}")

    def _times(self, change: str | None, factor: str) -> str | None:
        return change and self._assign(f"{change} * {factor}")

    def _sum(self, first: str | None, sign: str, second: str | None) -> str | None:
        return self._assign(f"{first or ''} {sign} {second}") if second else first


@cache
def changes_of(lines: tuple[str, ...]) -> Changes:
    """The `Changes` of some lines. A model is built many times with the same formulas."""
    return Changes(lines)
