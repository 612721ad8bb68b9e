"""What `head_ranks` returns: the costs of narrower heads, their ranks, and the model so cut."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from torch import nn

from bounds.core.errors import InputError
from bounds.core.render.text import html_table, text_table
from empirical.heads.costs import Advance, Study
from empirical.heads.figure import draw_curves, ranks_figure
from empirical.heads.hub import opened
from empirical.heads.narrowing import projected
from empirical.heads.saving import load_cut, save_cut
from empirical.inputs.models import dense_tensors, same_values
from empirical.inputs.numbers import NOT_NEGATIVE, POSITIVE
from empirical.store.plain import plain

_ROUNDING = 1e-9
_ROUGH = 1 / 3
"""Above this relative standard error, most costs were off by over two times: see docs/theory/heads.md."""
EIGHTHS = np.arange(1, 9) / 8
_SEARCHED_DIMENSIONS = 64
_FEWEST_MODES = 3
_TOKENS_A_MODE = 4


class HeadRanks:
    """The result of `empirical.head_ranks`. Costs are predictions and measurements, and guarantee nothing.

    Attributes:
        heads: A row for each key head or value head: ``layer``, ``name``, ``head``, the weighted POD's
            ``spectrum``, its decay ``alpha`` over the modes in ``alpha_range``, and ``cost``, the predicted
            cost of cutting this head alone to rank 0, 1 and so on.
        curve: At each eighth of the head dimension, ``m_h``: the ``predicted`` and the ``measured`` cost when
            heads share the budget, their standard errors ``predicted_error`` and ``measured_error``, and
            ``uniform``, the measured cost of the plain POD with one rank for all.
        part: "keys" or "values".
        unit: "nats a label", for the KL divergence from the uncut model, or "mean square".
        dimension: The mean dimension of the uncut heads.
        length: The positions in a sequence. The costs say nothing about longer ones.
        too_few_examples: Whether the costs rest on so few examples that they may be several times off. A
            ``loss``, `predict` and `measure` are then refused, and both tables gain a column of this
            name. That is common for a confident classifier.

    >>> import empirical, torch
    >>> layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    >>> ranks = empirical.head_ranks(layer, torch.randn(40, 4, 8), regression=True, progress=False)
    >>> len(ranks.heads), ranks.unit
    (2, 'mean square')
    """

    def __init__(self, model: nn.Module, study: Study, advance: Advance) -> None:
        self._model, self._study = model, study
        self.part = study.pod.part
        self.unit = "mean square" if study.pod.regression else "nats a label"
        self.dimension = float(study.dimensions.mean())
        self.length = study.subject.positions
        self.heads = _head_table(study)
        widths = np.unique(np.ceil(EIGHTHS * self.dimension).astype(int))
        budgets = [self._budget(min(m_h, self.dimension)) for m_h in widths]
        shared = [study.projections(study.ranks(budget)) for budget in budgets]
        uniform = [study.projections(study.dimensions.clip(max=_cap(study, b)), plain=True) for b in budgets]
        costs, errors = study.measure([*shared, *uniform], advance)
        predicted, predicted_errors = zip(*map(study.predict, budgets), strict=True)
        self.curve = pd.DataFrame(
            {
                "m_h": widths if self.dimension.is_integer() else widths.clip(max=self.dimension),
                "predicted": predicted,
                "measured": costs[: len(widths)],
                "uniform": costs[len(widths) :],
                "predicted_error": predicted_errors,
                "measured_error": errors[: len(widths)],
            }
        )
        costly = self.curve[self.curve["measured"] > _ROUNDING * self.curve["measured"].max()]
        spreads = [costly[f"{name}_error"] / costly[name] for name in ("predicted", "measured")]
        spread = math.sqrt(math.prod(relative.dropna().median() for relative in spreads))
        self.too_few_examples = spread > _ROUGH
        self._examples = {purpose: len(examples) for purpose, examples in vars(study.split).items()}
        used = sum(self._examples.values())
        needed = round(2 * used * (spread / _ROUGH) ** 2, -1)
        self._shortage = (
            f"{used:,} examples are too few, since a handful of them carry the cost, which may be several "
            f"times off: pass {needed:,.0f} or more, with sample= to match"
        )
        if self.too_few_examples:
            self.curve["too_few_examples"] = self.heads["too_few_examples"] = 1  # the curve stays numeric

    def _check_sample(self, refusal: str) -> None:
        if self.too_few_examples:
            raise InputError(f"{refusal}: {self._shortage}")

    def _budget(self, m_h: float) -> int:
        NOT_NEGATIVE.check(m_h=m_h)
        if m_h > self.dimension:
            raise InputError(f"m_h = {m_h:g} is above {self.dimension:g}, the heads' own dimension")
        return math.floor(m_h * len(self._study.dimensions) + 1e-9)

    def predict(self, m_h: float) -> float:
        """Predict the cost of a mean head dimension, when the heads share the budget. No model is run.

        It refuses if there were too few examples, or where the curve's measurements are over two times off.

        Args:
            m_h: The mean dimension, at most the heads' own.

        Returns:
            The cost, in `unit`. `error` gives its Monte Carlo error.
        """
        cost = self._study.predict(self._budget(m_h))[0]
        self._check_sample("no cost can be predicted")
        cut = self.curve[self.curve["predicted"] > 0]
        ratio = np.interp(m_h, cut["m_h"], cut["measured"] / cut["predicted"]) if cost and len(cut) else 1
        if not 0.5 <= ratio <= 2:
            raise InputError(
                f"near m_h = {m_h:g} the measured cost is {ratio:.2g} times the predicted: use measure()"
            )
        return cost

    def error(self, m_h: float) -> float:
        """The standard error of `predict` over examples and draws. It leaves out the formula's own error."""
        return self._study.predict(self._budget(m_h))[1]

    def measure(self, m_h: float) -> float:
        """Measure the cost of this mean dimension, on the examples that nothing was fitted on.

        It refuses if there were too few examples.
        """
        self._check_sample("no cost can be measured")
        return self._measurement(self._budget(m_h))[0]

    def _measurement(self, budget: int) -> tuple[float, float]:
        [cost], [error] = self._study.measure([self._study.projections(self._study.ranks(budget))])
        return float(cost), float(error)

    def ranks(self, m_h: float | None = None, *, loss: float | None = None) -> pd.DataFrame:
        """Give each head its rank, for a mean dimension or for a cost.

        Args:
            m_h: The mean dimension.
            loss: In its place, the cost allowed. The mean dimension is searched until both the measured and
                the predicted cost are below this by two standard errors.

        Returns:
            A table with ``layer``, ``name``, ``head`` and ``rank``.
        """
        if (m_h is None) == (loss is None):
            raise InputError("give either m_h, the mean head dimension, or loss, the cost allowed")
        budget = self._budget_within(loss) if m_h is None else self._budget(m_h)
        return self.heads[["layer", "name", "head"]].assign(rank=self._study.ranks(budget))

    def _budget_within(self, loss: Any) -> int:
        POSITIVE.check(loss=loss)
        self._check_sample("no loss can be confirmed")
        whole = int(self._study.dimensions.sum())
        budgets = np.unique(np.linspace(0, whole, _SEARCHED_DIMENSIONS + 1).astype(int)).tolist()
        fails, meets = -1, len(budgets) - 1
        while meets - fails > 1:
            middle = (fails + meets) // 2
            # A sample that lacks the costliest inputs understates both a cost and its error, so ask two.
            estimates = self._measurement(budgets[middle]), self._study.predict(budgets[middle])
            cost, error = max(estimates, key=lambda found: found[0] + 2 * found[1])
            fails, meets = (fails, middle) if cost + 2 * error <= loss else (middle, meets)
        if budgets[meets] == whole:
            raise InputError(
                f"no cut is confirmed to cost at most loss = {loss:g}: the smallest, to a mean dimension of "
                f"{budgets[-2] / len(self.heads):.4g}, costs {cost:.2g} ± {error:.1g} {self.unit}"
            )
        return budgets[meets]

    def cut(self, m_h: float | None = None, *, loss: float | None = None) -> nn.Module:
        """Cut a copy of the model. It shows what narrower heads lose, and is itself no faster or smaller.

        Args:
            m_h: The mean head dimension.
            loss: In its place, the cost allowed, which is confirmed by measurement as in `ranks`.

        Returns:
            A module of the model's class and precision, in evaluation mode. It runs, trains and generates as
            the model does. Its projections are fixed, and are no part of its ``state_dict``: see `save`.
        """
        studied = dense_tensors(self._study.subject.model)
        for name, weights in self._model.named_parameters():
            if weights.numel() and not (name in studied and same_values(weights, studied[name])):
                raise InputError(f"{name} has changed since head_ranks saw the model: call it again")
        return projected(self._model, self._study.pod, self._ranks_by_site(m_h, loss))

    def save(
        self, file: str | os.PathLike[str], m_h: float | None = None, *, loss: float | None = None
    ) -> Path:
        """Write a cut's ranks and projections, without the model's weights, to a safetensors file.

        Args:
            file: Where to write.
            m_h: The mean head dimension.
            loss: In its place, the cost allowed.

        Returns:
            The path.
        """
        return save_cut(file, self._study.pod, self._ranks_by_site(m_h, loss))

    def _ranks_by_site(self, m_h: float | None, loss: float | None) -> list[np.ndarray]:
        return self._study.by_site(self.ranks(m_h, loss=loss)["rank"].to_numpy())

    @staticmethod
    def load(
        file: str | os.PathLike[str], model: nn.Module | str | os.PathLike[str], inputs: Any
    ) -> nn.Module:
        """Apply a saved cut to a copy of a model.

        Args:
            file: What `save` wrote.
            model: The model that was cut, or one that holds the weights of the cut after more training.
            inputs: As for `head_ranks`, to find the attention with. One example is enough.

        Returns:
            The module that `cut` gives.
        """
        return load_cut(file, *opened(model, inputs, length=8))

    def plot(self, ax: Axes | None = None, *, m_h: float | None = None) -> Axes:
        """Draw the three curves. Without ``ax``, a map of the ranks stands beside them in a new figure.

        Args:
            ax: Where to draw the curves.
            m_h: The mean dimension that the map shows. The default is half the heads' own.

        Returns:
            The curves' axes.
        """
        title = f"On sequences of {self.length}" + ": too few to rely on" * self.too_few_examples
        labels = {"part": self.part, "unit": self.unit, "title": title}
        if ax is None:
            ranks = self.ranks(self.dimension / 2 if m_h is None else m_h)
            return ranks_figure(self.curve, ranks, **labels).axes[0]
        draw_curves(ax, self.curve, **labels)
        return ax

    def to_dict(self) -> dict[str, Any]:
        """The attributes as strict JSON values, and how many ``examples`` served each purpose."""
        names = ("part", "unit", "dimension", "length", "too_few_examples")
        tables = {"curve": self.curve.to_dict("records"), "heads": self.heads.to_dict("records")}
        return plain({name: getattr(self, name) for name in names} | {"examples": self._examples} | tables)

    def _table(self) -> tuple[list[list[str]], list[str], str]:
        rows = [
            [
                f"{row.m_h:g}",
                f"{row.predicted:.3g} ± {row.predicted_error:.1g}",
                f"{row.measured:.3g} ± {row.measured_error:.1g}",
                f"{row.uniform:.3g}",
            ]
            for row in self.curve[:-1].itertuples()
        ]
        title = (
            f"Cost of cutting the {self.part} of {len(self.heads)} heads of dimension {self.dimension:g}, "
            f"on sequences of {self.length} ({self.unit})"
        )
        title += f". {self._shortage}" * self.too_few_examples
        return rows, ["mean m_h", "predicted", "measured", "plain POD, one rank"], title

    def __repr__(self) -> str:
        rows, header, title = self._table()
        return f"{title}\n{text_table(rows, header)}"

    def _repr_html_(self) -> str:
        return html_table(*self._table())


def _cap(study: Study, budget: int) -> int:
    """The one rank for all heads that this budget pays for. Narrower heads stay whole."""
    dimensions = study.dimensions
    return max(rank for rank in range(dimensions.max() + 1) if dimensions.clip(max=rank).sum() <= budget)


def _head_table(study: Study) -> pd.DataFrame:
    pod, rows = study.pod, []
    for layer, (site, costs) in enumerate(zip(pod.sites, study.by_site(study.head_costs), strict=True)):
        for head, spectrum in enumerate(pod.spectra[layer]):
            # The last modes of a head, and those past what the sample resolves, fall away faster.
            modes = min(
                len(spectrum) // 2, pod.tokens[layer] // _TOKENS_A_MODE, (spectrum > 1e-6 * spectrum[0]).sum()
            )
            row = {"layer": layer, "name": site.name, "head": head, "alpha": math.nan, "alpha_range": None}
            if modes >= _FEWEST_MODES:
                slope = np.polyfit(np.log(np.arange(1, modes + 1)), np.log(spectrum[:modes]), 1)[0]
                row |= {"alpha": -slope, "alpha_range": (1, int(modes))}
            rows.append(row | {"spectrum": spectrum, "cost": costs[head, : len(spectrum) + 1]})
    return pd.DataFrame(rows)
