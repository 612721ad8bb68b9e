"""Excess risk, predicted from a Fisher spectrum. Derivation: docs/theory/prediction.md."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from bounds.core import Bound, InputError, Note, Special, unknown
from bounds.core.checks import finite_array
from bounds.core.evaluate.wide import Array
from bounds.core.symbols import n, sigma
from bounds.risk._symbols import INDEPENDENT, MEAN_EXCESS

MOST_DIRECTIONS = 5000
SIGNAL_MARGIN = 100
"""A prediction is doubtful unless the variance of f* is this many times the predicted risk."""
SAMPLE_MARGIN = 4
"""It is also doubtful below this many samples a parameter. There a linear model's risk is 4/3 of it."""

_P_EFF = sympy.Symbol("P_eff", nonnegative=True)
_LOSSES = {
    "squared": (
        "least squares",
        r"\mathbb{E}\,\|\hat f - f^*\|^2",
        "labels are f*(X) plus independent noise of standard deviation σ",
    ),
    "cross-entropy": (
        "maximum likelihood",
        r"\mathbb{E}\,\mathrm{KL}(p^* \,\|\, \hat p)",
        "labels are drawn from the softmax of f*(X)",
    ),
}
"""By loss: the method's name, the risk in LaTeX, and what is assumed of the labels."""


class SpectralSum(Special):
    """A sum over eigenvalues, each shifted by the first argument. The others are unprinted data."""

    summand = ("", "")
    """As text and as LaTeX, with {t} for the shift."""

    @classmethod
    def in_logs(cls, log_shift: Array, *log_data: Array) -> Array:
        # Past these ends the sum is constant, or falls as 1/shift.
        clamped = np.clip(log_shift, -500, 500)
        return np.log(cls.numeric(np.exp(clamped), *map(np.exp, log_data))) - np.maximum(log_shift - 500, 0)

    def _sympystr(self, printer: Any) -> str:
        return "sum_j " + self.summand[0].replace("{t}", printer._print(self.args[0]))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        total = r"\sum_j " + self.summand[1].replace("{t}", printer._print(self.args[0]))
        return total if exp is None else rf"\left({total}\right)^{{{exp}}}"


class effective_dimension(SpectralSum):
    """``effective_dimension(t, *eigenvalues)`` is Σ λ/(λ + t)."""

    summand = ("lambda_j/(lambda_j + {t})", r"\frac{\lambda_j}{\lambda_j + {t}}")

    @staticmethod
    def numeric(shift: Array, *eigenvalues: Array) -> Array:
        return sum((value / (value + shift) for value in eigenvalues), np.zeros_like(shift))


class RiskPrediction(Bound):
    """A predicted excess risk, as a Bound in ``n``. Made by `fisher_prediction` and `empirical.predict_risk`.

    Where the prediction is outside its regime, the ``notes`` of its results say why.

    Example:
        >>> import bounds
        >>> risk = bounds.risk.fisher_prediction([1, 1, 1e-9], signal_variance=1, sigma=0.5)
        >>> round(risk(n=1000).value, 5), round(risk.gap(n=1000).value, 5)
        (0.0005, 0.001)
    """

    spectrum: Array
    """The eigenvalues of the Fisher matrix, largest first."""
    _doubts: tuple[Note, ...]
    _estimation: sympy.Expr

    @property
    def gap(self) -> Bound:
        """The predicted train-test gap, as a Bound in ``n``. It is twice the estimation error."""
        return self._sibling(
            2 * self._estimation,
            title="Predicted train-test gap",
            lhs=r"\mathbb{E}\,[R(\hat f) - R_n(\hat f)]",
            quantity="train-test gap",
        )

    def effective_parameters(self, **values: Any) -> Array:
        """Count the directions of the weights that ``n`` samples pin down.

        Args:
            **values: ``n``, and ``sigma`` unless it is fixed.

        Returns:
            P_eff, as a number or one for each ``n``.

        Example:
            >>> import bounds
            >>> risk = bounds.risk.fisher_prediction([1, 0.01], signal_variance=1, sigma=1)
            >>> risk.effective_parameters(n=[100, 1e6]).round(2).tolist()
            [1.49, 2.0]
        """
        return self._sibling(_P_EFF, quantity="size")(**values).value

    def doubtful(self, **values: Any) -> Array:
        """Say whether the prediction is outside its regime. A result's ``notes`` give the reason.

        Args:
            **values: ``n``, and ``sigma`` unless it is fixed.

        Returns:
            True or False, or one of them for each ``n``.

        Example:
            >>> import bounds
            >>> risk = bounds.risk.fisher_prediction([1, 1], signal_variance=1, sigma=0.5)
            >>> risk.doubtful(n=[10, 1000]).tolist()
            [True, False]
        """
        any_doubt = sympy.Or(*(True if doubt.when is None else doubt.when for doubt in self._doubts))
        flag = sympy.Piecewise((1, any_doubt), (0, True))
        return self._sibling(flag, quantity="size")(**values).value > 0

    def _sibling(self, expr: sympy.Expr, *, quantity: str, **described: str) -> Bound:
        """Another formula in the same spectrum, with the same values given."""
        labels: dict[str, Any] = {**self.labels, **described, "quantity": quantity}
        return Bound(
            f"risk.fisher_prediction[{quantity}]",
            expr,
            definitions=self.definitions,
            assumptions=self.assumptions,
            notes=self.notes,
            **labels,
        ).given(**self.values)


def fisher_prediction(
    spectrum: ArrayLike,
    /,
    *,
    signal_variance: float,
    doubts: Iterable[str] = (),
    loss: str = "squared",
    unlimited: ArrayLike = False,
    labels: float = 1,
    misfit: float = 0,
    **values: Any,
) -> RiskPrediction:
    """Predict the mean excess risk of a fit from the eigenvalues of a Fisher matrix.

    For least squares it is σ²·P_eff/n, with P_eff = Σ nλ/(nλ + σ²). For cross-entropy it is P_eff/(2n), with
    σ = 1 in P_eff. It is no bound, and nothing in it is fitted.

    Args:
        spectrum: The eigenvalues λ of one example's Fisher matrix at the true function f*, zeros included,
            with each weight in units of its norm bound.
        signal_variance: What f* gains over a constant, in loss. It decides where the prediction is doubtful.
        doubts: Further reasons to doubt it at every ``n``.
        loss: ``"squared"`` or ``"cross-entropy"``.
        unlimited: For all eigenvalues or for each, whether no norm bound holds its direction. Such a
            direction counts as 1 unless λ = 0.
        labels: The labels of one example. The risk is their mean.
        misfit: The excess risk that training leaves at any ``n``. It is added, and acts as noise too.
        **values: Keywords to fix: ``n``, or ``sigma`` for least squares.

    Returns:
        A Bound in ``n``, and in ``sigma`` for least squares, whose side is "approximate".

    Example:
        >>> import bounds
        >>> risk = bounds.risk.fisher_prediction([1] * 8, signal_variance=1, sigma=0.5)
        >>> round(risk(n=1000).value, 5), int(risk.solve("n", target=1e-4))
        (0.002, 20000)
    """
    if loss not in _LOSSES:
        raise InputError(unknown("loss", loss, _LOSSES))
    eigenvalues = _checked_spectrum(spectrum)
    for name, number in {"signal_variance": signal_variance, "misfit": misfit, "labels": labels}.items():
        least = int(name == "labels")
        if finite_array(number, name, axes=0) < least:
            raise InputError(f"{name} must be one number, at least {least}, not {number!r}")
    if np.shape(unlimited) not in ((), eigenvalues.shape):
        raise InputError("unlimited must be True or False, or one of them for each eigenvalue")
    is_free = np.broadcast_to(np.asarray(unlimited, bool), eigenvalues.shape)
    is_squared = loss == "squared"
    noise = sigma**2 + misfit if is_squared else sympy.S.One
    shrunk = eigenvalues[(eigenvalues > 0) & ~is_free].tolist()
    count = sympy.Integer(np.count_nonzero(eigenvalues[is_free]))
    if shrunk:
        count += effective_dimension(noise / n, *sorted(shrunk, reverse=True))
    estimation = (noise if is_squared else sympy.S.Half) * _P_EFF / (n * labels)
    reasons = (
        Note(
            "doubtful: the noise is large beside the signal, so the fit can stray far from f* and do worse",
            when=estimation > float(signal_variance) / SIGNAL_MARGIN,
        ),
        Note(
            f"doubtful: fewer than {SAMPLE_MARGIN} samples for each of {len(eigenvalues):,} parameters",
            when=n * labels < SAMPLE_MARGIN * len(eigenvalues),
        ),
        *(Note(f"doubtful: {reason}") for reason in doubts),
    )
    method, lhs, label_law = _LOSSES[loss]
    prediction = RiskPrediction(
        "risk.fisher_prediction",
        misfit + estimation,
        definitions=[(_P_EFF, count)],
        title=f"Predicted excess risk of {method}",
        lhs=lhs,
        side="approximate",
        **MEAN_EXCESS,
        assumptions=[
            INDEPENDENT,
            *[sigma > 0] * is_squared,
            f"{label_law}, and f* is in the class",
            f"{method} is run to its minimum" + (", with each norm held to its bound" if shrunk else ""),
        ],
        notes=reasons,
    )
    prediction.spectrum = np.sort(eigenvalues)[::-1]
    prediction._doubts, prediction._estimation = reasons, estimation
    return prediction.given(**values)


def _checked_spectrum(spectrum: ArrayLike) -> Array:
    eigenvalues = finite_array(spectrum, "the spectrum")
    if eigenvalues.ndim != 1 or not 0 < len(eigenvalues) <= MOST_DIRECTIONS:
        raise InputError(
            f"the spectrum must list 1 to {MOST_DIRECTIONS:,} eigenvalues, not have shape {eigenvalues.shape}"
        )
    if eigenvalues.max() <= 0 or eigenvalues.min() < -1e-6 * eigenvalues.max():
        raise InputError("the spectrum must have a positive eigenvalue, and no negative one")
    return eigenvalues.clip(0)
