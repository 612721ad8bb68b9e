"""The order of a bound, and the comparison of two orders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from bounds.core.analyse.expansion import Expander, meanings
from bounds.core.analyse.orders.growth import ONE, ZERO, Region, atoms_of, single
from bounds.core.analyse.orders.logarithms import LogRegion
from bounds.core.analyse.orders.reading import OVERESTIMATED
from bounds.core.analyse.orders.search import (
    CARRIED,
    new_reader,
    optimised_growth,
    outweighed,
    simplified,
    sizes,
)
from bounds.core.analyse.orders.shown import as_expression, breakable, factored, plain_text, shown
from bounds.core.analyse.orders.signs import NoOrder, Signs, named
from bounds.core.errors import InputError, KeywordError, unknown
from bounds.core.render.typesetting import typeset
from bounds.core.statement import Statement


@dataclass(frozen=True, repr=False, eq=False)
class Order:
    """How a bound grows in several keywords, up to constants. `Bound.order` returns one.

    ``a <= b`` is True if a is proved to grow no faster than b, wherever b is not vacuous. Like sets, two
    orders may be neither ``<=`` nor ``>=``. Logarithms count only if both orders keep them.

    Example:
        >>> import bounds
        >>> order = bounds.risk.offset_norm.order("n", "H", "B_11", train_excess=0)
        >>> order
        Õ(H·B_11^(2/3)/n^(1/3))
        >>> order.expr
        B_11**(2/3)*H/n**(1/3)
        >>> bounds.risk.chained_norm.order("n", "H", "B_11", train_excess=0) < order
        True
    """

    expr: sympy.Expr
    """The order as a sympy expression. A logarithm without n is written ln(e·x), to keep it at least 1."""
    variables: tuple[str, ...]
    """The keywords that vary."""
    conditions: tuple[sympy.Basic, ...]
    """What it supposes of keywords without a value, such as a layer's Lipschitz constant being above 1."""
    logs: bool
    """Whether it keeps its logarithmic factors, each of which counts as at least 1."""
    _shown: dict[str, str]
    _bound: Statement
    _assumptions: tuple[sympy.Basic, ...]
    _level: sympy.Expr | None

    def latex(self, *, inline: bool = False) -> str:
        r"""Write the order and its conditions in LaTeX.

        Args:
            inline: Write it on one level, so that it can break across the lines of a paragraph or a table.

        Returns:
            LaTeX for mathematics mode.

        Example:
            >>> import bounds
            >>> print(bounds.risk.offset_rank.order("n", train_excess=0).latex())
            \tilde O\left(\frac{1}{n}\right)
        """
        order, supposed = self._shown["latex"], r",\ ".join(map(typeset, self.conditions))
        if inline:
            order, supposed = self._shown["inline"], breakable(supposed)
        return order + (supposed and rf"\allowbreak\text{{ if }} {supposed}")

    def to_dict(self) -> dict[str, Any]:
        """Convert the order to values that strict JSON can hold.

        Returns:
            A dict of the fields as text, with the whole order as ``text`` and as ``latex``.

        Example:
            >>> import bounds
            >>> bounds.risk.offset_rank.order("n", logs=True, train_excess=0).to_dict()["expr"]
            'log(n)/n'
        """
        return {
            "text": str(self),
            "latex": self.latex(),
            "expr": str(self.expr),
            "variables": list(self.variables),
            "conditions": list(map(str, self.conditions)),
            "logs": self.logs,
        }

    def __le__(self, other: Order) -> bool:
        return _is_within(self, other) if isinstance(other, Order) else NotImplemented

    def __lt__(self, other: Order) -> bool:
        return self <= other and not other <= self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Order) or _mismatch(self, other):
            return False
        return self <= other <= self

    def __hash__(self) -> int:
        return 0  # equal orders may be spelt differently

    def __repr__(self) -> str:
        supposed = " and ".join(map(plain_text, self.conditions))
        return self._shown["text"] + (supposed and f" if {supposed}")

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"


def order(bound: Statement, names: Sequence[Any], *others: Statement, logs: bool = False) -> Order:
    """The order in these keywords, or in every open size. With ``others``, that of the least of them all."""
    names = [str(name) if isinstance(name, sympy.Symbol) else name for name in names]
    for name in names:
        if not isinstance(name, str):
            raise InputError(f'order takes the names of keywords, such as "n", not {name!r}')
        if name not in bound.accepted:
            raise KeywordError(f"{bound.name}: {unknown('keyword', name, bound.accepted)}")
    if not isinstance(logs, bool):
        raise InputError(f"logs must be True or False, not {logs!r}")
    names = tuple(dict.fromkeys(names or sizes(bound.keywords)))
    what = "order"
    try:
        found = _order(bound, names, others, Region)
        if logs:
            what, powers = "order with logarithms", found
            found = _order(bound, names, others, LogRegion)
            if not _is_within(found, powers):
                raise NoOrder("the rules for logarithms would overstate its powers")
        return found
    except (NoOrder, RecursionError) as error:
        reason = error if isinstance(error, NoOrder) else "it nests too deeply"
        raise InputError(
            f"{bound.name} has no {what} in {', '.join(names) or 'its sizes'}: {reason}"
        ) from None


def _is_within(small: Order, large: Order) -> bool:
    """Whether small ≲ large is proved, under the assumptions of both and where ``large`` is not vacuous."""
    if refusal := _mismatch(small, large):
        raise InputError(refusal)
    expand = Expander("an order", {})
    # ln(n·d) is below ln n + ln d, though below neither alone.
    low, high = expand(sympy.expand_log(small.expr, force=True)), expand(large.expr)
    assumptions = [expand(item) for one in (small, large) for item in (*one._assumptions, *one.conditions)]
    region = (LogRegion if small.logs and large.logs else Region)(Signs(assumptions, large._bound.example))
    variables = list(map(expand.symbol, dict.fromkeys([*small.variables, *large.variables, *CARRIED])))
    reader = new_reader(region, variables, assumptions, large._level and expand(large._level))
    low, high, level = reader.positive(low), reader.positive(high), region.vacuous_level
    return all(
        any(all(outweighed(region, term, terms, level) for term in case) for case in low) for terms in high
    )


def _order(
    bound: Statement, names: tuple[str, ...], others: Sequence[Statement], kind: type[Region]
) -> Order:
    cap = bound.trivial if bound.side == "upper" else None
    # Whether a bound is vacuous depends on n, so n varies even if it was not asked for, until the last step.
    hides_n = cap is not None and "n" in bound.accepted and "n" not in (*names, *bound.setting.ties)
    carried = [name for name in CARRIED if name in bound.keywords and name not in names]
    moving = [*names, *carried, *["n"] * hides_n]
    expand = Expander(bound.name, meanings(bound, but=moving))
    expand(bound.expr)  # first, so that each keyword has the formula's own symbol
    searched = {name for part in (bound, *others) for name in part.formula.free} - {*moving, *bound.values}
    stated = [expand(item.condition) for item in bound.assumptions if item.condition is not None]
    assumptions = [item for item in stated if searched.isdisjoint(map(str, item.free_symbols))]
    region = kind(Signs(assumptions, bound.example))
    reader = new_reader(region, list(map(expand.symbol, moving)), assumptions, cap and expand(cap))
    trivial = region.vacuous_level
    growth = optimised_growth(reader, bound, expand, searched)
    for other in others:
        expand_other = Expander(other.name, meanings(other, but=moving))
        growth = region.least(growth, optimised_growth(reader, other, expand_other, searched))
    growth = simplified(region, growth, trivial)
    if hides_n:
        n = expand.symbol("n")
        if any(atom.is_Pow and atom.has(n) for atom in atoms_of(growth)):
            raise NoOrder("n is in an exponent, so it must be among the variables")
        growth, trivial = simplified(region, region.at(growth, n, ONE), None), None
    elif trivial is not None and not region.at_most(single(trivial), growth):
        growth = simplified(region, tuple(region.shortened(terms, trivial) for terms in growth), trivial)
    if growth == ZERO:
        raise NoOrder("it is zero once they are large")
    if bound.side == "lower" and region.overestimates:
        raise NoOrder(OVERESTIMATED)
    cases = factored(growth)
    return Order(
        expr=sympy.Min(*(case.expr() for case in cases), evaluate=False),
        variables=names,
        conditions=tuple(map(named, region.signs.conditions)),
        logs=kind is LogRegion,
        _shown=shown(cases, "upper" if region.overestimates else bound.side, logs=kind is LogRegion),
        _bound=bound,
        _assumptions=tuple(assumptions),
        _level=None if trivial is None else as_expression(trivial),
    )


def _mismatch(first: Order, second: Order) -> str | None:
    """Why two orders cannot be compared, if one counts a variable of the other as a constant."""
    for one, other in ((first, second), (second, first)):
        for name in other.variables:
            if name in one._bound.formula.inputs and name not in one.variables:
                return f"the order of {one._bound.name} treats {name} as a constant: take both orders in it"
    return None
