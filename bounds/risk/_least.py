"""The smaller of two upper bounds on one mean."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from bounds.core import Bound, InputError, Order, Rate, Result
from bounds.core.analyse import minimising, orders
from bounds.core.evaluate import wide
from bounds.core.evaluate.arguments import as_wide
from bounds.core.result import with_sizes


class Least(Bound):
    """Two bounds with the same keywords and terms, each minimised over its own free parameters.

    One search over both would have two basins, and could settle in the wrong one. The second is slow, so it
    is tried only where ``screen``, a quick formula that lies below it, says that it might win. This object's
    own formula is the first's, so whatever is built from the formula alone is still a bound.
    """

    first: Bound
    second: Bound
    screen: Bound

    @property
    def accepted(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.first.accepted, *self.second.accepted]))

    def given(self, /, **values: Any) -> "Least":
        return self._with_each(lambda part: part.given(**self._meant_for(part, values)))

    def as_indication(self, reason: str) -> "Least":
        return self._with_each(lambda part: part.as_indication(reason))

    def __call__(self, /, **values: Any) -> Result:
        both = self.given(**values)
        first = both.first()
        second = both.second() if np.any(both.screen().log10 < first.log10) else first
        totals = as_wide("value", first), as_wide("value", second)
        first_wins = wide.at_most(*totals)

        def merged(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, wide.Wide]:
            """A free parameter of only one bound is shown if that bound wins somewhere."""
            names = [*(ours if first_wins.any() else ()), *(() if first_wins.all() else theirs)]
            return {
                name: wide.Wide(np.where(first_wins, (theirs | ours)[name], (ours | theirs)[name]))
                for name in names
            }

        winners = [result for result, wins in ((first, first_wins), (second, ~first_wins)) if wins.any()]
        notes = dict.fromkeys(note for result in winners for note in result.notes)
        return Result(
            both,
            wide.minimum(*totals),
            vacuous=None if first.vacuous is None else first.vacuous & second.vacuous,
            terms=merged(first.terms, second.terms),
            chosen=merged(first.chosen, second.chosen),
            notes=(*notes, "the least bound here is " + " or ".join(result.bound.name for result in winners)),
        )

    def solve(self, name: str, /, target: Any, **values: Any) -> Any:
        settings = {key: x for key, x in self.values.items() if key != str(name)} | values
        arrays = {key: x for key, x in settings.items() if np.ndim(x)}
        if arrays or np.ndim(target):
            return np.vectorize(lambda goal, **point: self.solve(name, goal, **values | point))(
                target, **arrays
            )
        both = self.given(**values)
        try:
            answer = both.first.solve(name, target)
        except InputError as refusal:
            try:
                return both.second.solve(name, target)
            except InputError:
                raise refusal from None
        at_answer = {str(name): answer}
        if any(part.given(**at_answer)().value > target for part in (both.screen, both.second)):
            return answer
        return both.second.solve(name, target)

    def minimise(self, /, over: Any, subject_to: Any = (), **values: Any) -> Result:
        names, budget = minimising.as_names(over), minimising.as_budget(subject_to)
        first, screen = (
            part.minimise(names, budget, **self._meant_for(part, values))
            for part in (self.first, self.screen)
        )
        second = first
        if np.any(screen.log10 < first.log10):
            second = self.second.minimise(names, budget, **self._meant_for(self.second, values))
        second_wins = np.asarray(second.log10 < first.log10, dtype=int)
        sizes = {name: np.choose(second_wins, [first.chosen[name], second.chosen[name]]) for name in names}
        own = self.given(**minimising.taken_by(self, values))
        result = own(**minimising.taken_by(own, values | sizes))
        searched = [note for note in (*first.notes, *second.notes) if note not in result.notes]
        return with_sizes(result, sizes, tuple(dict.fromkeys(searched)))

    def rate(self, name: str, /, *, toward: float | None = None, **values: Any) -> Rate:
        def growth(rate: Rate) -> tuple[float, float]:
            return -rate.power if rate.toward_zero else rate.power, rate.log_power

        both = self.given(**values)
        first = both.first.rate(name, toward=toward)
        if growth(first) <= growth(both.screen.rate(name, toward=toward)):
            return first
        return min(first, both.second.rate(name, toward=toward), key=growth)

    def order(self, /, *names: str, logs: bool = False, **values: Any) -> Order:
        both = self.given(**values)
        return orders.order(both, names, both.second, logs=logs)

    def expand(self) -> sympy.Expr:
        return sympy.Min(self.first.expand(), self.second.expand(), evaluate=False)

    def latex(self, *args: Any, **options: Any) -> str:
        statements = [part.latex(*args, **options) for part in (self.first, self.second)]
        return "\\begin{gathered}\n" + " \\\\[1ex]\n".join(statements) + "\n\\end{gathered}"

    def __repr__(self) -> str:
        return f"{self.name}: the smaller of these two\n{self.first!r}\n{self.second!r}"

    def _meant_for(self, part: Bound, values: dict[str, Any]) -> dict[str, Any]:
        """The values without the other part's free parameters."""
        foreign = set(self.accepted) - set(part.accepted)
        return {name: value for name, value in values.items() if name not in foreign}

    def _with_each(self, change: Callable[[Bound], Bound]) -> "Least":
        both = least_of(change(self.first), change(self.second), screen=change(self.screen))
        both.name, both.title, both.description = self.name, self.title, self.description
        return both


def least_of(first: Bound, second: Bound, *, screen: Bound) -> Least:
    """The smaller of two bounds in expectation. Bounds that hold with a probability cannot be so joined."""
    both = object.__new__(Least)
    both.__dict__.update(vars(copy.copy(first)), first=first, second=second, screen=screen)
    both.name = second.name.replace("chained", "best", 1)
    return both
