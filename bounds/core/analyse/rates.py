"""How a bound scales with one keyword."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import sympy

from bounds.core.render.typesetting import typeset


@dataclass(frozen=True)
class Rate:
    """How a bound scales with a keyword x: as ``x**power * ln(x)**log_power``. `Bound.rate` returns one.

    Args:
        power: The power of x. An infinite one is faster than any power.
        log_power: The power of ln x.

    Example:
        >>> import bounds
        >>> rate = bounds.approximation.pod_tail.rate("m_h", alpha=1.5)
        >>> rate
        Rate(power=-2, log_power=0)
        >>> print(rate)
        m_h^-2
    """

    power: float
    log_power: float = 0
    variable: str = field(default="x", compare=False, repr=False)
    """The keyword."""
    toward_zero: bool = field(default=False, compare=False, repr=False)
    """Whether the limit is at zero, where the logarithm is ln(1/x)."""
    exact: bool = field(default=True, compare=False, repr=False)
    """False if a slower factor, such as ln ln x, is left over. The exponents are then approximate."""
    floor: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """Non-zero terms that do not move with the keyword, which the rate leaves out."""

    def to_dict(self) -> dict[str, Any]:
        """Convert the rate to values that strict JSON can hold.

        Returns:
            A dict of the fields, and the rate as ``text``. An infinite exponent is None.

        Example:
            >>> import bounds
            >>> bounds.approximation.pod_tail.rate("m_h", alpha=1.5).to_dict()["power"]
            -2
        """
        infinite = {name: None for name in ("power", "log_power") if math.isinf(getattr(self, name))}
        return {**vars(self), **infinite, "floor": list(self.floor), "text": str(self)}

    def latex(self) -> str:
        """Write the rate in LaTeX, without its floor.

        Returns:
            LaTeX for mathematics mode, which matplotlib can also set.

        Example:
            >>> import bounds
            >>> print(bounds.approximation.pod_tail.rate("m_h", alpha=1.5).latex())
            m_{h}^{-2}
        """
        x = typeset(sympy.Symbol(self.variable))
        x = f"{{{x}}}" if "^" in x else x
        if math.isinf(self.power):
            return x + (r"^{\infty}" if self.power > 0 else r"^{-\infty}")
        logarithm = rf"\ln(1/{x})" if self.toward_zero else rf"\ln({x})"
        factors = [_raised(x, self.power, latex=True), _raised(logarithm, self.log_power, latex=True)]
        return ("" if self.exact else r"\approx ") + (r"\,".join(filter(None, factors)) or "1")

    def __str__(self) -> str:
        x = self.variable
        if math.isinf(self.power):
            grows = (self.power > 0) != self.toward_zero
            text = f"{'grows' if grows else 'vanishes'} faster than any power of {x}"
        else:
            logarithm = f"ln(1/{x})" if self.toward_zero else f"ln({x})"
            factors = [_raised(x, self.power), _raised(logarithm, self.log_power)]
            text = ("" if self.exact else "about ") + ("·".join(filter(None, factors)) or "constant")
        return f"{text}, above a floor ({', '.join(self.floor)})" if self.floor else text


def _raised(base: str, exponent: float, *, latex: bool = False) -> str:
    if exponent in (0, 1):
        return base if exponent else ""
    if math.isinf(exponent):
        sign = "-" if exponent < 0 else ""
        return rf"{base}^{{{sign}\infty}}" if latex else f"{base}^{sign}∞"
    fraction = Fraction(exponent).limit_denominator(48)
    is_fraction = fraction.denominator > 1 and float(fraction) == exponent
    shown = str(fraction) if is_fraction else f"{exponent:g}"
    if latex:
        return f"{base}^{{{shown}}}"
    return f"{base}^({shown})" if is_fraction else f"{base}^{shown}"
