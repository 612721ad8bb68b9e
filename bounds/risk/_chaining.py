"""The cost of following each function through ever finer covers, from the scale eps down."""

from collections.abc import Callable
from typing import NamedTuple

import sympy
from sympy import Integral, Min, Piecewise, log, sqrt

from bounds.core import Bound, Free
from bounds.core.symbols import eps, n
from bounds.risk._entropy import holds_eps, limit_on_scale, require_every_scale
from bounds.risk._least import least_of
from bounds.risk._symbols import Lambda, cutoff

WITH_ZERO = Lambda + log(2)
"""The entropy of a cover to which the zero function was added."""

_ratio = 3 * sqrt(Lambda / n)
_POSITIVE = sympy.StrictGreaterThan(Lambda, 0, evaluate=False)


class Chaining(NamedTuple):
    """4a + (12/√n) ∫ √Λ from a to eps, at the best cutoff a, and the parameters left to minimise over."""

    cost: sympy.Expr
    free: tuple[Free, ...]


_BELOW_CHAINING = Chaining(4 * eps * Min(1, _ratio, evaluate=False), (Free(eps),))
"""No bound, but a quick lower estimate of the cost: it keeps Λ at its value at eps."""


def chaining(entropy: Bound) -> Chaining:
    """The cost for this entropy. For K/eps^p it has a closed form, at the cutoff where Λ = n/9."""
    require_every_scale(entropy)
    constant, exponent = entropy.expr.as_coeff_exponent(eps)
    rest, power = [constant, *(expr for _, expr in entropy.definitions), *entropy.values.values()], -exponent
    if holds_eps(rest) or not (power.is_Number and power > 0):
        integral = Integral(sqrt(Lambda), (eps, cutoff, eps))
        return Chaining(4 * cutoff + 12 / sqrt(n) * integral, (Free(eps), Free(cutoff, high=eps)))
    ratio = Min(1, _ratio, evaluate=False)
    if (power - 2).is_zero:
        cost = 4 * eps * ratio * (1 - log(ratio))
    else:
        cost = 4 * eps * ((2 * ratio - power * ratio ** (2 / power)) / (2 - power))
    return Chaining(Piecewise((cost, _POSITIVE), (0, True), evaluate=False), _BELOW_CHAINING.free)


def or_chained(one_scale: Bound, entropy: Bound, chained: Callable[[Chaining], Bound]) -> Bound:
    """The smaller of a bound at one scale and its ``chained`` form, if the entropy holds at every scale."""
    if limit_on_scale(entropy) is not None:
        return one_scale
    return least_of(one_scale, chained(chaining(entropy)), screen=chained(_BELOW_CHAINING))
