"""Rebuilding sympy expressions exactly as they were written.

Sympy simplifies whatever it rebuilds, when it unpickles or substitutes, and its simplification of a nested
``Min`` can drop an argument.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import sympy
from sympy.core.function import Application
from sympy.core.relational import Relational

from bounds.core.parts import Assumption, Free, Note

_SIMPLIFIED = (Application, Relational, sympy.Add, sympy.Mul, sympy.Pow)


def rebuilt(head: Any, *arguments: sympy.Basic) -> Any:
    """``head(*arguments)``, not simplified."""
    return head(*arguments, evaluate=False) if issubclass(head, _SIMPLIFIED) else head(*arguments)


def substituted(expr: sympy.Basic, by_name: Mapping[str, sympy.Expr]) -> Any:
    """An expression with some symbols replaced."""
    if expr.is_Symbol:
        return by_name.get(expr.name, expr)
    arguments = tuple(substituted(argument, by_name) for argument in expr.args)
    return expr if arguments == expr.args else rebuilt(expr.func, *arguments)


def mapped(item: Any, change: Callable[[sympy.Basic], Any]) -> Any:
    """A copy of a bound's fields, with ``change`` applied to each expression in them."""
    if type(item) is dict:
        return {key: mapped(value, change) for key, value in item.items()}
    if isinstance(item, tuple):
        return getattr(item, "_make", tuple)(mapped(part, change) for part in item)
    if isinstance(item, Assumption | Free | Note):
        item = copy.copy(item)
        vars(item).update(mapped(vars(item), change))
    return change(item) if isinstance(item, sympy.Basic) else item


class Verbatim:
    """A stand-in that `pickle` and `copy.deepcopy` turn back into the expression."""

    def __init__(self, expr: sympy.Basic) -> None:
        self.expr = expr

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.expr.args:
            return copy.copy, (self.expr,)
        return rebuilt, (self.expr.func, *map(Verbatim, self.expr.args))
