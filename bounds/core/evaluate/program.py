"""Sympy expressions as a flat list of steps on Wide numbers.

Shared subexpressions are computed once, and a search over one variable repeats only the steps that
depend on it. Symbols are matched by name, whatever sympy assumes about them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import sympy
from sympy.logic.boolalg import BooleanAtom

from bounds.core import special
from bounds.core.errors import InputError
from bounds.core.evaluate import quadrature, wide
from bounds.core.evaluate.wide import Array, Operation, Wide

Slot = int


def name_of(symbol: sympy.Symbol) -> str:
    """A symbol's name. Dummies that print alike stay distinct."""
    return f"{symbol.name}#{symbol.dummy_index}" if symbol.is_Dummy else symbol.name


def outermost(integral: sympy.Integral) -> tuple[sympy.Expr, ...]:
    """The integrand, variable and limits of the outer integral. Sympy joins nested integrals into one."""
    *inner, outer = integral.limits
    return sympy.Integral(integral.function, *inner) if inner else integral.function, *outer


def _truth(test: Callable[..., Array]) -> Operation:
    return lambda *operands: Wide(np.asarray(test(*operands), dtype=float))


def _choose(condition: Wide, yes: Wide, no: Wide) -> Wide:
    return wide.where(condition.value != 0, yes, no)


_OPERATIONS: dict[str, Operation] = {
    "add": wide.add,
    "multiply": wide.multiply,
    "divide": wide.divide,
    "power": wide.power,
    "log1p": wide.log1p,
    "min": wide.minimum,
    "max": wide.maximum,
    "less": _truth(wide.less),
    "at_most": _truth(wide.at_most),
    "choose": _choose,
    **{function.__name__: operation for function, operation in special.OPERATIONS.items()},
}
_FOLDS = {sympy.Min: "min", sympy.Max: "max", sympy.And: "min", sympy.Or: "max"}
_ADVICE = {
    sympy.Sum: "write its closed form, such as zeta(s, m) for the sum of k^-s from m on, or an Integral",
    sympy.Integral: "give it both limits",
}
# Functions that would lose every digit if 1 were subtracted afterwards, and f(x) − 1 for each.
_MINUS_ONE: dict[type, Callable[..., sympy.Expr]] = {
    sympy.exp: lambda x: special.expm1(x),
    sympy.erf: lambda x: -sympy.erfc(x),
    sympy.tanh: lambda x: -2 / (1 + sympy.exp(2 * x)),
    sympy.zeta: lambda s: sympy.zeta(s, 2, evaluate=False),
}


@dataclass(frozen=True)
class Step:
    """An operation on earlier slots, an input, a ``constant``, or an integral over ``variable``.

    ``kind`` names it, so that the same steps can be run on intervals or in higher precision.
    """

    kind: str
    operation: Operation | None
    operands: tuple[Slot, ...]
    needs: frozenset[str]
    variable: str | None = None
    constant: sympy.Expr | None = None


class Program:
    """The steps of all the expressions added so far. ``searched`` names the free parameters."""

    def __init__(self, definitions: Mapping[str, sympy.Expr], searched: Iterable[str] = ()) -> None:
        self.steps: list[Step] = []
        self.inputs: dict[str, Slot] = {}
        self.symbols: dict[str, sympy.Symbol] = {}
        self.has_integral = False
        self._definitions = definitions
        self.searched = set(searched)
        self._slots: dict[sympy.Basic | str, Slot] = {}
        self._open: set[str] = set()
        self._plans: dict[Slot, list[Slot]] = {}
        for name in definitions:  # in order, so that a long chain never recurses deeply
            self.named(name)

    def needs(self, slot: Slot) -> frozenset[str]:
        return self.steps[slot].needs

    def named(self, name: str) -> Slot:
        """The slot of a definition, or of an input."""
        if name not in self._slots:
            if name in self._open:
                raise InputError(f"{name} is defined in terms of itself")
            if name in self._definitions:
                self._open.add(name)
                self._slots[name] = self.add(self._definitions[name])
            else:
                step = Step("input", None, (), frozenset([name]))
                self._slots[name] = self.inputs[name] = self._append(step)
        return self._slots[name]

    def add(self, expr: sympy.Basic) -> Slot:
        """The slot that will hold the value of ``expr``. A condition's value is 0 or 1."""
        if expr.is_Symbol:
            self.symbols.setdefault(name_of(expr), expr)
            return self.named(name_of(expr))
        if expr not in self._slots:
            self._slots[expr] = self._compile(expr)
        return self._slots[expr]

    def total(self, slots: Iterable[Slot]) -> Slot:
        return self._fold("add", slots)

    def plan(self, target: Slot) -> list[Slot]:
        """The steps that ``target`` depends on, in the order of computation."""
        if target not in self._plans:
            needed = {target}
            for slot in range(target, -1, -1):
                if slot in needed:
                    needed.update(self.steps[slot].operands)
            self._plans[target] = sorted(needed)
        return self._plans[target]

    def _compile(self, expr: sympy.Basic) -> Slot:
        if isinstance(expr, BooleanAtom):
            return self.add(sympy.Integer(bool(expr)))
        if expr.is_Atom:
            return self._constant(expr, number(expr))
        if expr.is_Add:
            return self._sum(expr.args)
        if expr.is_Mul:
            return self._product(expr.args)
        if expr.is_Pow:
            return self._apply("power", *map(self.add, expr.args))
        if isinstance(expr, sympy.log) and len(expr.args) == 1 and sympy.S.One in _addends(expr.args[0]):
            rest = _addends(expr.args[0])
            rest.remove(sympy.S.One)
            return self._apply("log1p", self._sum(rest))
        if isinstance(expr, sympy.Piecewise):
            slot = self._constant(sympy.nan, wide.NAN)
            for value, condition in reversed(expr.args):
                slot = self._apply("choose", self.add(condition), self.add(value), slot)
            return slot
        if isinstance(expr, sympy.Integral) and len(expr.limits[-1]) == 3:
            return self._integral(*outermost(expr))
        if isinstance(expr, sympy.UnevaluatedExpr):
            return self.add(expr.args[0])
        if expr.func in _FOLDS:
            return self._fold(_FOLDS[expr.func], map(self.add, expr.args))
        if isinstance(expr, sympy.Not):
            return self._apply("at_most", self.add(expr.args[0]), self.add(sympy.S.Zero))
        if expr.is_Relational:
            return self._comparison(expr.rel_op, self.add(expr.lhs), self.add(expr.rhs))
        return self._function(expr)

    def _comparison(self, relation: str, a: Slot, b: Slot) -> Slot:
        if relation == "==":
            return self._apply("min", self._apply("at_most", a, b), self._apply("at_most", b, a))
        if relation == "!=":
            return self._apply("max", self._apply("less", a, b), self._apply("less", b, a))
        return self._apply("at_most" if "=" in relation else "less", *((a, b) if "<" in relation else (b, a)))

    def _function(self, call: sympy.Basic) -> Slot:
        if isinstance(call, sympy.Mod):
            x, modulus = call.args
            return self.add(x - modulus * sympy.floor(x / modulus, evaluate=False))
        if isinstance(call, sympy.factorial):
            return self._apply("gamma", self._sum([call.args[0], sympy.S.One]))
        if call.func not in special.OPERATIONS and not isinstance(call, special.Special):
            advice = _ADVICE.get(call.func, "define it as a bounds.Special")
            raise InputError(f"{call.func.__name__} cannot be evaluated in a formula: {advice}")
        arguments = [self.add(argument) for argument in call.args]
        if isinstance(call, special.Special):
            operation = special.from_implementations(type(call).numeric, type(call).in_logs)
            return self._apply("special", *arguments, operation=operation)
        if isinstance(call, sympy.log) and len(arguments) == 2:
            return self._apply("divide", *(self._apply("log", argument) for argument in arguments))
        if isinstance(call, sympy.zeta) and len(arguments) == 1:
            arguments.append(self.add(sympy.S.One))
        return self._apply(call.func.__name__, *arguments)

    def _sum(self, terms: Iterable[sympy.Expr]) -> Slot:
        terms = list(terms)
        for term in terms:
            factor, call = term.as_coeff_Mul()
            if call.func in _MINUS_ONE and len(call.args) == 1 and -factor in terms:
                terms.remove(term)
                terms.remove(-factor)
                return self._sum([factor * _MINUS_ONE[call.func](*call.args), *terms])
        return self.total(map(self.add, terms))

    def _product(self, factors: Iterable[sympy.Expr]) -> Slot:
        """Compile a product with one division, since x·(1/x) is not always 1 in floats."""
        above, below = [], []
        for factor in factors:
            if factor.is_Rational and factor.q != 1:
                above.append(self.add(sympy.Integer(factor.p)))
                below.append(self.add(sympy.Integer(factor.q)))
            elif factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
                below.append(self.add(sympy.Pow(factor.base, -factor.exp)))
            else:
                above.append(self.add(factor))
        numerator = self._fold("multiply", above or [self.add(sympy.S.One)])
        return self._apply("divide", numerator, self._fold("multiply", below)) if below else numerator

    def _integral(self, integrand: sympy.Expr, variable: sympy.Symbol, *ends: sympy.Expr) -> Slot:
        for power in integrand.atoms(sympy.Pow):  # (1 − u)^n would send every small u to mpmath
            base, exponent = power.args
            is_near_one = exponent.free_symbols and base.has(variable) and sympy.S.One in _addends(base)
            if is_near_one and all(base.subs(variable, end).is_nonnegative for end in ends):
                integrand = integrand.xreplace({power: sympy.exp(exponent * sympy.log(base), evaluate=False)})
        inner, low, high = self.add(integrand), *map(self.add, ends)
        self.add(variable)
        self.has_integral = True
        needs = (self.needs(inner) - {name_of(variable)}) | self.needs(low) | self.needs(high)
        return self._append(Step("integral", None, (inner, low, high), needs, name_of(variable)))

    def _fold(self, kind: str, slots: Iterable[Slot]) -> Slot:
        steady_first = sorted(slots, key=lambda slot: len(self.needs(slot) & self.searched))
        return reduce(lambda a, b: self._apply(kind, a, b), steady_first)

    def _constant(self, exact: sympy.Expr, value: Wide) -> Slot:
        return self._append(Step("constant", lambda: value, (), frozenset(), constant=exact))

    def _apply(self, kind: str, *operands: Slot, operation: Operation | None = None) -> Slot:
        needs = frozenset().union(*map(self.needs, operands))
        return self._append(Step(kind, operation or _OPERATIONS[kind], operands, needs))

    def _append(self, step: Step) -> Slot:
        self.steps.append(step)
        return len(self.steps) - 1


def number(constant: sympy.Expr) -> Wide:
    """A sympy constant of any size."""
    if not constant.is_extended_real:
        raise InputError(f"a formula holds {constant}, which is not a real number")
    return wide.from_number(
        constant if isinstance(constant, sympy.Rational | sympy.Float) else float(constant)
    )


def _addends(expr: sympy.Expr) -> list[sympy.Expr]:
    return list(expr.args) if expr.is_Add else []


class State:
    """A program with values for some of its inputs, all of which broadcast to ``shape``."""

    def __init__(self, program: Program, shape: tuple[int, ...], inputs: Mapping[str, Wide]) -> None:
        self.program = program
        self.shape = shape
        self.inputs = dict(inputs)
        self._values = {program.inputs[name]: x for name, x in inputs.items() if name in program.inputs}

    def with_input(self, name: str, value: Wide) -> State:
        """A state with one more input, which may add leading axes. It keeps what is already computed."""
        state = State(self.program, np.broadcast_shapes(self.shape, np.shape(value.value)), {})
        state.inputs = {**self.inputs, name: value}
        state._values = {slot: x for slot, x in self._values.items() if name not in self.program.needs(slot)}
        state._values[self.program.named(name)] = value
        return state

    def compute(self, slot: Slot) -> None:
        """Compute one step whose operands are known. Call it inside `wide.watching_range`."""
        step, values = self.program.steps[slot], self._values
        if step.operation:
            values[slot] = step.operation(*[values[operand] for operand in step.operands])
        elif step.variable:
            variable, (integrand, low, high) = step.variable, step.operands
            f = quadrature.Integrand(
                lambda points: self.with_input(variable, points)[integrand],
                partial(self.log_scale, variable, integrand),
            )
            values[slot] = quadrature.integrate(f, values[low], values[high], self.shape)[1]

    def prepare(self, target: Slot) -> None:
        """Compute as much of ``target`` as the inputs so far allow."""
        known = self.inputs.keys()
        with wide.watching_range():
            for slot in self.program.plan(target):
                if slot not in self._values and self.program.steps[slot].needs <= known:
                    self.compute(slot)

    def __getitem__(self, target: Slot) -> Wide:
        if target not in self._values:
            self.prepare(target)
        return self._values[target]

    def log_scale(self, variable: str, integrand: Slot) -> Array:
        """The largest |ln c| of the constants c in an integrand."""
        constants = (x for x in self.program.plan(integrand) if x in self._values)
        logs = [self[x].log for x in constants if variable not in self.program.needs(x)]
        return reduce(np.maximum, [np.where(np.isfinite(log), np.abs(log), 0) for log in [0.0, *logs]])
