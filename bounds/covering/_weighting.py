"""How attention turns logits into weights. docs/theory/variants.md proves each constant."""

import re

import sympy

from bounds.core import Assumption, InputError, unknown
from bounds.core.symbols import N
from bounds.covering._matrix import Quantity, as_expression, largest, norm_bound, size, smallest

KINDS = ("softmax", "linear", "relu", "sigmoid")
# Past this logit the sigmoid is 1 in floats, and the exponential of a huge number would be slow.
_SATURATED = 40


class Weighting:
    """The weights ``c·softmax(s)``, or ``c·φ(s + b)``, that one query gives to at most ``keys`` keys."""

    def __init__(
        self, kind: str = "softmax", keys: Quantity = None, scale: Quantity = None, bias: Quantity = None
    ) -> None:
        if re.search("top|hard|largest|argmax", str(kind), re.IGNORECASE):
            raise InputError(
                "attention that keeps the largest logits is not continuous, so this method cannot cover it: "
                "use a fixed window, keys=q"
            )
        if kind not in KINDS:
            raise InputError(unknown("kind of attention", kind, KINDS))
        self.kind, self.keys = kind, N if keys is None else size("keys", keys)
        averages = scale is None and kind in ("linear", "relu")
        self.assumes_length = keys is None and kind != "softmax" and not averages
        if scale is None:
            scale = 1 / self.keys if averages else 1
        if bias is None:
            bias = -sympy.log(self.keys) if kind == "sigmoid" else 0
        self.scale, self.bias = norm_bound("weight_scale", scale), as_expression("logit_bias", bias)
        if self.bias.is_number and not self.bias.is_real:
            raise InputError(f"logit_bias must be finite, but logit_bias = {bias}")
        self.conditions = []
        if self.keys.free_symbols and self.keys != N:
            self.conditions.append(Assumption(self.keys >= 1, "a number of keys"))
        if not (averages or self.scale.is_nonnegative):
            self.conditions.append(Assumption(self.scale >= 0, "a weight scale"))

    def constants(self, largest_logit: Quantity) -> tuple[Quantity, Quantity]:
        """The weights' mass and slope, on logits of at most this size.

        The mass bounds the sum of the weights' absolute values. If no logit moves by more than u, the
        weights move by at most ``slope * u`` in ℓ1 norm.
        """
        if self.kind == "softmax":
            return self.scale, self.scale
        total, top = self.scale * self.keys, largest_logit + self.bias
        if self.kind == "linear":
            return total * (largest_logit + abs(self.bias)), total
        if self.kind == "relu":
            return total * (top if self.bias.is_nonnegative else largest(top, sympy.S.Zero)), total
        height = sympy.S.One if top.is_number and top > _SATURATED else 1 / (1 + sympy.exp(-top))
        return total * height, total * smallest(sympy.Rational(1, 4), height)
