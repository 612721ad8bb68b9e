"""A theorem as an object."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, overload

import numpy as np
import sympy
from sympy.logic.boolalg import Boolean

from bounds.core import addition, composition, symbols
from bounds.core.analyse import asymptotics, expansion, minimising, orders, solving
from bounds.core.analyse.orders import Order
from bounds.core.analyse.rates import Rate
from bounds.core.analyse.solving import Solution
from bounds.core.errors import InputError
from bounds.core.evaluate import evaluation
from bounds.core.evaluate.arguments import as_wide
from bounds.core.labels import checked
from bounds.core.parts import Assumption, Definition, Free, Note, as_expression
from bounds.core.render import display
from bounds.core.result import Result, listed
from bounds.core.sources import Source
from bounds.core.statement import Statement

Expression: TypeAlias = sympy.Expr | float


class Bound(Statement):
    """A formula, with its assumptions and labels that say what its value guarantees.

    Call it with keywords to get a `Result`. The notation page lists the values of the five labels.

    Args:
        name: What it is called in messages and tables.
        expr: A sympy expression, or a dict of named terms that are summed.
        quantity: What is bounded, such as ``"excess risk"``.
        side: ``"upper"``, ``"lower"``, ``"exact"`` or ``"approximate"``.
        holds: ``"always"``, ``"in expectation"`` or ``"with probability 1 - delta"``.
        constants: ``"explicit"``, ``"as-printed"`` or ``"order-only"``. An order-only formula is multiplied
            by the keyword ``constant``, unless it already holds that symbol.
        origin: Where the statement comes from.
        definitions: Pairs of a symbol and the expression that it stands for.
        uses: Symbols that stand for other bounds, whose assumptions are inherited.
        free: Parameters of which every value gives a valid bound. Evaluation picks the best.
        assumptions: Sympy conditions, which are checked, hypotheses in words, or `Assumption` objects.
        notes: Remarks that are shown with each result.
        trivial: The level at which the bound is vacuous.
        source: The paper to cite.
        title: One line for the catalogue.
        description: A paragraph for the catalogue.
        lhs: LaTeX for the bounded quantity.
        example: One valid setting of the keywords.
        measure: How an approximation error is measured, such as ``"output mean square"``.
        claim: Whose statement this is, if it is a paper's that the package does not vouch for.

    Example:
        >>> import bounds, sympy
        >>> from bounds.symbols import d, n
        >>> mine = bounds.Bound("mine", d * sympy.log(n) / n, quantity="risk", side="upper")
        >>> round(mine(n=1000, d=4).value, 4)
        0.0276
        >>> mine.solve("n", target=0.01, d=4), mine.rate("n")
        (3233, Rate(power=-1, log_power=1))
    """

    def __init__(
        self,
        name: str,
        expr: Expression | Mapping[str, Expression],
        *,
        quantity: str,
        side: str,
        holds: str = "always",
        constants: str = "explicit",
        origin: str = "user",
        definitions: Iterable[tuple[sympy.Symbol, Expression]] | Mapping[sympy.Symbol, Expression] = (),
        uses: Mapping[sympy.Symbol, Bound] | None = None,
        free: Iterable[Free | sympy.Symbol] = (),
        assumptions: Iterable[Assumption | Boolean | str] = (),
        notes: Iterable[Note | str] = (),
        trivial: Expression | None = None,
        source: Source | str | None = None,
        title: str = "",
        description: str = "",
        lhs: str | None = None,
        example: Mapping[str, float] | None = None,
        measure: str | None = None,
        claim: str | None = None,
    ) -> None:
        self.name, self.title, self.description, self.lhs, self.source = name, title, description, lhs, source
        self.quantity, self.side = checked("quantity", quantity), checked("side", side)
        self.holds, self.origin = checked("holds", holds), checked("origin", origin)
        self.constants = checked("constants", constants)
        self.example, self.measure, self.claim = dict(example or {}), measure, claim
        terms = expr if isinstance(expr, Mapping) else {"value": expr}
        if not terms:
            raise InputError(f"{name} has no terms")
        self.terms = {key: as_expression(term, f"the formula of {name}") for key, term in terms.items()}
        pairs = definitions.items() if isinstance(definitions, Mapping) else definitions
        self.definitions = tuple(Definition(s, as_expression(e, f"the definition of {s}")) for s, e in pairs)
        self.free = tuple(item if isinstance(item, Free) else Free(item) for item in free)
        self.assumptions = tuple(map(_as_assumption, assumptions))
        self.notes = tuple(note if isinstance(note, Note) else Note(note) for note in notes)
        self.trivial = None if trivial is None else as_expression(trivial, "trivial")
        composition.inline(self, uses or {})
        if self.constants == "order-only" and "constant" not in self.formula.inputs:
            self.terms = {key: symbols.constant * term for key, term in self.terms.items()}
            del self.formula
        self._document()

    def __call__(self, /, **values: Any) -> Result:
        """Evaluate the bound, with any free parameter that is not passed at its best.

        Args:
            values: A number or an array for each keyword. Arrays broadcast as in numpy.

        Returns:
            A `Result`. A value outside the assumptions raises AssumptionError.

        Example:
            >>> import bounds
            >>> bounds.approximation.pod_tail(alpha=1, m_h=[8, 16], C=0.5).value.round(4)
            array([0.0294, 0.0151])
        """
        return evaluation.evaluate(self.given(**values))

    def __add__(self, other: Bound) -> Bound:
        """Add two bounds, where their labels allow it. They share keywords, but not free parameters.

        Args:
            other: A bound on the same quantity, or an approximation error to add to an excess risk.

        Returns:
            A `Bound` with the terms of both. A sum that would mean nothing raises InputError.

        Example:
            >>> import bounds
            >>> from bounds.symbols import d, n
            >>> bias = bounds.Bound("bias", 1 / d, quantity="approximation error", side="upper")
            >>> variance = bounds.Bound("variance", d / n, quantity="excess risk", side="upper")
            >>> (bias + variance)(d=10, n=200).terms
            {'bias': 0.1, 'variance': 0.05}
        """
        return addition.add(self, other, Bound) if isinstance(other, Bound) else NotImplemented

    def __radd__(self, other: int) -> Bound:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # what sum() starts from

    @overload
    def solve(self, name: str, /, target: float, **values: float) -> Solution: ...
    @overload
    def solve(self, name: str, /, target: Any, **values: Any) -> Solution | np.ndarray: ...
    def solve(self, name: str, /, target: Any, **values: Any) -> Solution | np.ndarray:
        """Invert the bound: find the least or largest value of one keyword that meets a target.

        Args:
            name: The keyword to find, such as ``"n"`` or ``"rank"``.
            target: The value that the bound must not exceed.
            values: Values for the other keywords.

        Returns:
            A `Solution`, or a plain array if an argument is one. An integer is exact below 1e9, and on the
            safe side to a relative 1e-9 above. An unreachable target raises InputError with the floor.

        Example:
            >>> import bounds
            >>> bounds.approximation.pod_tail.solve("m_h", target=0.01, alpha=1, C=0.5)
            25
        """
        return solving.solve(self._varying(str(name), values), str(name), target)

    def minimise(
        self,
        /,
        over: Iterable[str | sympy.Symbol] | str | sympy.Symbol,
        subject_to: Iterable[Boolean | Assumption] | Boolean = (),
        **values: Any,
    ) -> Result:
        """Find the whole-number sizes at which the bound is least, within a budget.

        Every allowed choice is tried if there are few enough. Otherwise a search from coarse to fine picks
        them, and a note on the result says so. Either way the value is the bound's own at those sizes.

        Args:
            over: The sizes to choose, such as ``["m_h", "m_FF", "H"]``. Of equally good choices the smallest
                wins.
            subject_to: Sympy conditions that the sizes must meet, besides the bound's own assumptions.
            values: Values for the other keywords, those of the conditions too. Each setting of an array gets
                its own sizes.

        Returns:
            The `Result` at the best sizes, which are integers in its ``chosen``. A budget that cannot be met
            raises InputError and is named, and so is a size that nothing limits.

        Example:
            >>> import bounds
            >>> from bounds.symbols import d, m_FF, m_h
            >>> error = bounds.Bound("error", 1 / m_h + 4 / m_FF, quantity="risk", side="upper")
            >>> best = error.minimise(over=["m_h", "m_FF"], subject_to=[d * (4 * m_h + m_FF) <= 1280], d=16)
            >>> best.chosen, best.value
            ({'m_h': 10, 'm_FF': 40}, 0.2)
        """
        return minimising.minimise(self, over, subject_to, values)

    def rate(self, name: str, /, *, toward: float | None = None, **values: Any) -> Rate:
        """Find the power of one keyword, and of its logarithm, at which the bound grows or falls.

        Args:
            name: The keyword that varies.
            toward: Its limit, 0 or ``math.inf``. By default ``eps`` and ``delta`` go to 0, and the others to
                infinity.
            values: Values for those other keywords on which the rate depends.

        Returns:
            A `Rate`. Terms that stay constant are left out, and named in its ``floor``.

        Example:
            >>> import bounds
            >>> print(bounds.risk.offset_rank.rate("n", train_excess=0))
            n^-1·ln(n)
        """
        if toward not in (None, 0, math.inf):
            raise InputError(f"toward must be 0 or infinity, not {toward!r}")
        toward_zero = str(name) in ("eps", "delta") if toward is None else toward == 0
        return asymptotics.rate(self._varying(str(name), values), str(name), toward_zero)

    def anchored(self, value: float, /, **point: Any) -> Bound:
        """Set the unknown constant of an order-only bound so that its curve passes through one point.

        Args:
            value: The positive value that the bound must have there.
            point: The keywords' values there. They stay open in the result.

        Returns:
            A new `Bound`, which names its anchor wherever it is shown.

        Example:
            >>> import bounds
            >>> from bounds.symbols import n
            >>> shape = bounds.Bound("shape", 1 / n, quantity="risk", side="upper", constants="order-only")
            >>> shape.anchored(0.5, n=100)(n=200).value
            0.25
        """
        if self.constants != "order-only":
            raise InputError(
                f"{self.name} has {self.constants} constants, so it is drawn where it is and never anchored"
            )
        wanted, at_one = as_wide("the anchor's value", value), self(**{**point, "constant": 1})
        if np.ndim(wanted.value) or np.ndim(at_one.value) or wanted.sign <= 0 or at_one.value <= 0:
            raise InputError(
                f"{self.name} must be anchored to one positive value, at one point where it is positive"
            )
        constant = float(wanted.value) / at_one.value
        if not math.isclose(self(**{**point, "constant": constant}).value, wanted.value, rel_tol=1e-12):
            constant = float(self.solve("constant", value, **point))  # the constant multiplies only a part
        bound = self.given(constant=constant)
        where = ", ".join(f"{name} = {listed(as_wide(name, x))}" for name, x in point.items())
        bound.anchor = where or "the given setting"
        return bound

    def expand(self) -> sympy.Expr:
        """Write the formula out, with its definitions and given values put in.

        Returns:
            One sympy expression, ready for ``diff``, ``subs`` and ``lambdify``. Free parameters, such as
            ``eps``, stay as symbols unless they were given. A formula of more than 50,000 operations and
            symbols is refused.

        Example:
            >>> import bounds, sympy
            >>> from bounds.symbols import B_x
            >>> sympy.diff(bounds.covering.matrix_entrywise.given(B_11=1, d=2, rows=2, eps=1).expand(), B_x)
            2*B_x*log(9)
        """
        return expansion.expand(self)

    def order(self, /, *names: str, logs: bool = False, **values: Any) -> Order:
        """Find the bound's Õ(·) in several keywords at once, with free parameters at their best.

        Args:
            names: The keywords that grow (``eps`` and ``delta`` shrink). By default, every size still open.
            logs: Keep the logarithmic factors, which makes it an O(·).
            values: Values for other keywords. Those without one count as positive constants.

        Returns:
            An `Order`, which prints as text and LaTeX and has ``.expr``. A formula that is not a sum of
            powers, up to constants and logarithms, raises InputError with the reason.

        Example:
            >>> import bounds
            >>> print(bounds.risk.offset_rank.order("n", "H", "d", "rank", train_excess=0))
            Õ((H·d·rank + d^2)/n)
            >>> print(bounds.risk.offset_rank.order("n", "H", "d", "rank", logs=True, train_excess=0))
            O((H·d·rank + d^2)·ln(n)/n)
        """
        return orders.order(self.given(**values), names, logs=logs)

    def latex(self, width: float | str | None = None) -> str:
        r"""Write the statement and its definitions in LaTeX.

        Args:
            width: The room on the page, in inches or as text such as ``"8cm"``, for 10-point type. Longer
                lines are broken to fit.

        Returns:
            LaTeX for use inside display maths. It needs amsmath and amssymb.

        Example:
            >>> import bounds
            >>> from bounds.symbols import d, n
            >>> print(bounds.Bound("mine", d / n, lhs="R", quantity="risk", side="upper").latex())
            \begin{aligned}
            R &\le \frac{d}{n}
            \end{aligned}
        """
        return display.latex(self, width)

    def __repr__(self) -> str:
        return display.text(self)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _as_assumption(item: Assumption | Boolean | str) -> Assumption:
    if isinstance(item, Assumption):
        return item
    return Assumption(None, item) if isinstance(item, str) else Assumption(item)
