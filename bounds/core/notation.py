"""Keywords: each has one meaning, one typeset form and one range in the whole package."""

import math
from dataclasses import dataclass

import numpy as np
import sympy

from bounds.core.errors import InputError, unknown
from bounds.core.evaluate import wide
from bounds.core.evaluate.wide import Array, Wide


@dataclass(frozen=True)
class Domain:
    """The values that a keyword may take. ``counts`` marks those that ``solve`` answers with an integer."""

    words: str
    low: float
    high: float = math.inf
    includes_ends: bool = True
    counts: bool = False
    whole: bool = False

    def holds(self, x: Wide) -> Array:
        before = wide.at_most if self.includes_ends else wide.less
        inside = before(Wide(np.float64(self.low)), x) & before(x, Wide(np.float64(self.high)))
        if self.whole:
            inside = inside & np.where(x.fits, x.value == np.rint(x.value), x.log > 0)
        return inside


DOMAINS = {
    "real": Domain("a real number", -math.inf),
    "positive": Domain("above 0", 0, includes_ends=False),
    "nonnegative": Domain("at least 0", 0),
    "probability": Domain("strictly between 0 and 1", 0, 1, includes_ends=False),
    "fraction": Domain("from 0 to 1", 0, 1),
    # Sizes are swept on logarithmic grids, so they need not be whole.
    "size": Domain("at least 1", 1, counts=True),
    "count": Domain("a whole number, at least 1", 1, counts=True, whole=True),
    "natural": Domain("a whole number, at least 0", 0, counts=True, whole=True),
}


@dataclass(frozen=True)
class Keyword:
    """One row of the notation table."""

    symbol: sympy.Symbol
    meaning: str
    latex: str
    domain: Domain


KEYWORDS: dict[str, Keyword] = {}


def keyword(name: str, meaning: str, *, latex: str | None = None, domain: str = "positive") -> sympy.Symbol:
    """Declare a keyword, with one meaning and one range in every bound.

    Args:
        name: How it is passed. Declaring a name again with another meaning raises InputError.
        meaning: A few words for messages and the notation table.
        latex: How it is typeset.
        domain: Its range: "real", "positive", "nonnegative", "probability", "fraction", "size" (at least 1),
            "count" (whole, at least 1) or "natural" (whole, at least 0).

    Returns:
        Its sympy symbol.

    Example:
        >>> from bounds.core import keyword
        >>> keyword("n", "training sequences", domain="size").is_positive
        True
    """
    if domain not in DOMAINS:
        raise InputError(unknown("domain", domain, DOMAINS))
    values = DOMAINS[domain]
    if values.low < 0:
        symbol = sympy.Symbol(name, real=True)
    elif values.low == 0 and values.includes_ends:
        symbol = sympy.Symbol(name, nonnegative=True)
    else:
        symbol = sympy.Symbol(name, positive=True)
    entry = Keyword(symbol, meaning, latex or sympy.latex(symbol), values)
    if KEYWORDS.setdefault(name, entry) != entry:
        raise InputError(f"the keyword {name} already means: {KEYWORDS[name].meaning}")
    return symbol


def domain_of(symbol: sympy.Symbol) -> Domain:
    """The range of a keyword. For a user's own symbol it is what sympy was told."""
    if symbol.name in KEYWORDS:
        return KEYWORDS[symbol.name].domain
    if symbol.is_positive:
        return DOMAINS["count" if symbol.is_integer else "positive"]
    if symbol.is_nonnegative:
        return DOMAINS["natural" if symbol.is_integer else "nonnegative"]
    return DOMAINS["real"]
