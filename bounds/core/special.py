"""Functions without a closed form, and how each is evaluated."""

from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np
import sympy

from bounds.core.evaluate import wide
from bounds.core.evaluate.wide import Array, Operation, SignedLog, Wide

_BERNOULLI = [float(mpmath.bernoulli(k) / mpmath.factorial(k)) for k in range(2, 22, 2)]


class Special(sympy.Function):
    """A named function with a numeric implementation, for use in the formula of a Bound.

    Subclass it, and set ``numeric``. The other attributes are optional.

    Example:
        >>> import bounds, scipy.special, sympy
        >>> class normal_tail(bounds.Special):
        ...     numeric = staticmethod(lambda x: scipy.special.ndtr(-x))
        >>> tail = bounds.Bound("tail", normal_tail(sympy.Symbol("x")), quantity="risk", side="exact")
        >>> round(tail(x=1.96).value, 4)
        0.025
    """

    numeric: Callable[..., Array]
    """The function on broadcasting float arrays. It should err on the bound's safe side."""
    in_logs: Callable[..., Array] | None = None
    """The logarithm of the value, from the logarithms of non-negative arguments. It is needed where these
    leave the float range, as they do in `Bound.rate`."""
    latex_name: str | None = None
    """How the name is typeset."""
    same_order: Callable[..., sympy.Expr] | None = None
    """For `Bound.order`: an elementary expression in the arguments, equal to it up to a constant factor."""

    @classmethod
    def _imp_(cls, *arguments: Any) -> Array:
        """What sympy's ``lambdify`` and ``evalf`` call."""
        return np.asarray(cls.numeric(*np.broadcast_arrays(*(np.asarray(x, float) for x in arguments))))[()]

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        name = self.latex_name or r"\operatorname{" + type(self).__name__.replace("_", r"\_") + "}"
        call = rf"{name}\left({', '.join(printer._print(argument) for argument in self.args)}\right)"
        return call if exp is None else f"{call}^{{{exp}}}"


class expm1(sympy.Function):
    """e^x − 1 as one step."""


def from_implementations(numeric: Callable[..., Array], in_logs: Callable[..., Array] | None) -> Operation:
    """Combine a function's float and logarithmic implementations. Where neither applies, it gives NaN."""

    def in_floats(*values: Array) -> Array:
        watched = np.geterr()["over"] == "raise"
        with np.errstate(all="ignore"):
            result = np.asarray(numeric(*np.broadcast_arrays(*values)), dtype=float)
        # Library routines overflow and underflow without telling numpy.
        if watched and in_logs and ((np.abs(result) < 1e-300) | np.isinf(result)).any():
            raise FloatingPointError
        return result

    def signed_log(*operands: Wide) -> SignedLog:
        sign, log = Wide(in_floats(*(operand.value for operand in operands))).signed_log
        trusted = np.abs(log) < wide.LOG_RANGE if in_logs else np.True_
        negative = np.False_
        for operand in operands:
            trusted = trusted & operand.fits
            negative = negative | (operand.sign < 0)
        far = in_logs(*np.broadcast_arrays(*(operand.log for operand in operands))) if in_logs else np.nan
        return np.where(trusted, sign, 1.0), np.where(trusted, log, np.where(negative, np.nan, far))

    return wide.operation(in_floats, signed_log)


def _scipy(name: str) -> Callable[..., Array]:
    def call(*values: Array) -> Array:
        import scipy.special  # a third of a second that most bounds never need

        return getattr(scipy.special, name)(*values)

    return call


def _scaled_hurwitz(s: Array, step: Array) -> Array:
    """ζ(s, a)·a^(s−1) at a = 1/step: ten terms, then Euler–Maclaurin."""
    step_there, series = step / (1 + 10 * step), 0.0
    for k in range(len(_BERNOULLI), 0, -1):
        series = _BERNOULLI[k - 1] + series * ((s + 2 * k - 1) * step_there) * ((s + 2 * k) * step_there)
    scale = np.exp((1 - s) * np.log1p(10 * step))
    rest = np.where(scale > 0, scale * (1 / (s - 1) + (0.5 + series * s * step_there) * step_there), 0.0)
    head = 1 + sum(np.exp(-s * np.log1p(k * step)) for k in range(9, 0, -1))
    return np.where(s >= 1, step * head + rest, np.nan)


def _hurwitz(s: Array, a: Array) -> Array:
    """ζ(s, a). Importing scipy for it would add half to a command's time."""
    return _scipy("zeta")(s, a) if np.any(a <= 0) else a ** (1 - s) * _scaled_hurwitz(s, 1 / a)


def _log_hurwitz(log_s: Array, log_a: Array) -> Array:
    s, clipped = np.exp(log_s), np.maximum(log_a, -600)  # below that, the first term is all
    power = np.where(log_a == 0, 0.0, clipped - s * log_a)  # s may be infinite
    return np.where(s > 1, power + np.log(_scaled_hurwitz(s, np.exp(-clipped))), np.nan)


def _log_log_gamma(log_x: Array) -> Array:
    """ln ln Γ(x), by Stirling's formula where x is too large for the library."""
    return np.where(log_x > 40, log_x + np.log(log_x - 1), np.log(_scipy("gammaln")(np.exp(log_x))))


def _log_binomial(log_n: Array, log_k: Array) -> Array:
    n, k = np.exp(log_n), np.exp(log_k)
    huge = np.where(log_k < log_n - 40, k * log_n - _scipy("gammaln")(k + 1), np.nan)
    ordinary = -np.log1p(n) - _scipy("betaln")(n - k + 1, k + 1)
    return np.where(log_k > log_n, -np.inf, np.where(np.isinf(n), huge, ordinary))


OPERATIONS: dict[type, Operation] = {
    sympy.exp: wide.exp,
    expm1: wide.expm1,
    sympy.log: wide.log,
    sympy.tanh: wide.tanh,
    sympy.Abs: wide.absolute,
    sympy.floor: wide.floor,
    sympy.ceiling: wide.ceiling,
    sympy.zeta: from_implementations(_hurwitz, _log_hurwitz),
    sympy.loggamma: from_implementations(_scipy("gammaln"), _log_log_gamma),
    sympy.gamma: from_implementations(_scipy("gamma"), lambda x: _scipy("gammaln")(np.exp(x))),
    sympy.binomial: from_implementations(_scipy("binom"), _log_binomial),
    sympy.erf: from_implementations(_scipy("erf"), None),
    sympy.erfc: from_implementations(
        _scipy("erfc"), lambda x: np.log(2) + _scipy("log_ndtr")(-np.sqrt(2) * np.exp(x))
    ),
}
