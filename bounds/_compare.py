"""Several bounds on one setting."""

import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from bounds._catalogue import get
from bounds.core import Bound, InputError, Rate, Result, Solution, unknown
from bounds.core.result import listed

_HEADER = ("bound", "quantity", "value", "rate in n", "not vacuous from n", "status")


@dataclass(frozen=True)
class Row:
    """One bound of a `Comparison`."""

    name: str
    bound: Bound
    """The bound with the setting given, all but n."""
    result: Result | None
    """Its value. None if it needs n and none was given."""
    rate: Rate | None
    """Its rate in n. None if it has none."""
    useful_from: Solution | None
    """The least n at which it is not vacuous. None if there is no such n, or if that has no meaning."""

    def cells(self) -> tuple[str, ...]:
        value = "-"
        if self.result is not None:
            vacuous = np.asarray(self.result.vacuous, dtype=bool)
            mark = " (vacuous)" if vacuous.all() else " (partly vacuous)" if vacuous.any() else ""
            value = listed(self.result._value) + mark
        start = self.useful_from or ("never" if _can_stop_being_vacuous(self.bound) else "-")
        return self.name, self.bound.quantity, value, str(self.rate or "-"), str(start), self.bound.status


class Comparison(Sequence[Row]):
    """What `compare` returns. It prints as a table, and `empirical.plot_comparison` draws it.

    Each row has ``name``, ``bound``, ``result``, ``rate`` and ``useful_from``, the least n at which the bound
    is not vacuous.

    >>> import bounds
    >>> (row,) = bounds.compare(["risk.offset_finite"], functions=1000, offset=1, n=100)
    >>> round(row.result.value, 4), row.rate
    (0.0345, Rate(power=-1, log_power=0))
    """

    def __init__(self, rows: Iterable[Row], n: Any) -> None:
        self._rows = tuple(rows)
        self.n = n

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    def to_dicts(self) -> list[dict[str, Any]]:
        """The rows as strict JSON values, which ``pandas.DataFrame`` also takes."""
        return [
            {
                **(row.result.to_dict() if row.result is not None else row.bound.labels),
                "name": row.name,
                "rate": row.rate and str(row.rate),
                "log10_useful_from": row.useful_from and row.useful_from.log10,
            }
            for row in self
        ]

    def __repr__(self) -> str:
        cells = [_HEADER, *(row.cells() for row in self)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)

    def _repr_html_(self) -> str:
        lines = [("th", _HEADER), *(("td", row.cells()) for row in self)]
        rows = ("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) for tag, cells in lines)
        return '<table class="tex2jax_ignore mathjax_ignore"><tr>' + "</tr><tr>".join(rows) + "</tr></table>"


def compare(
    *bounds: Bound | str | Iterable[Bound | str] | Mapping[str, Bound | str], **values: Any
) -> Comparison:
    """Several bounds on one setting, each given only the keywords that it takes.

    ``bounds`` are Bounds or catalogue names: one by one, in a list, or in a dict from labels. ``n`` is
    optional and may be a list. Every other keyword takes one value.

    >>> import bounds
    >>> setting = dict(H=2, d=16, B_x=1, B_QK=2, B_V=1, B_C=1, B_w=1, sigma=0.5, D=2, train_excess=0)
    >>> print(bounds.compare(["risk.offset_rank", "risk.offset_norm"], n=1e6, rank=2, B_11=8, **setting))
    bound             quantity     value              rate in n   not vacuous from n  status
    risk.offset_rank  excess risk  0.138876           n^-1·ln(n)  ...                 explicit ...
    risk.offset_norm  excess risk  27.1064 (vacuous)  n^(-1/3)    ...                 explicit ...
    """
    named = list(_labelled(bounds))
    if not named:
        raise InputError("compare needs at least one bound")
    accepted = dict.fromkeys(["n", *(key for _, bound in named for key in bound.accepted)])
    for key, value in values.items():
        if key not in accepted:
            raise InputError(unknown("keyword", key, accepted))
        if key != "n" and np.ndim(value):
            raise InputError(f"compare takes one value of {key}: only n may be a list")
    return Comparison((_row(name, bound, values) for name, bound in named), values.get("n"))


def _labelled(items: Iterable[Any]) -> Iterator[tuple[str, Bound]]:
    for item in items:
        if isinstance(item, Mapping):
            yield from ((str(label), _as_bound(entry)) for label, entry in item.items())
        else:
            is_list = isinstance(item, Iterable) and not isinstance(item, str)
            yield from ((bound.name, bound) for bound in map(_as_bound, item if is_list else [item]))


def _as_bound(item: Any) -> Bound:
    if not isinstance(item, Bound | str):
        raise InputError(f"compare takes bounds or their names, not {type(item).__name__}")
    return get(item) if isinstance(item, str) else item


def _row(name: str, bound: Bound, values: Mapping[str, Any]) -> Row:
    bound = bound.given(**{key: x for key, x in values.items() if key in bound.accepted and key != "n"})
    if "n" not in bound.accepted:
        return Row(name, bound, bound(), None, None)
    if "n" in values or bound.keywords != ("n",):
        result = bound(**{key: x for key, x in values.items() if key == "n"})
    else:
        result = None
    try:
        rate = bound.rate("n")
    except InputError:  # its assumptions rule out large n
        rate = None
    return Row(name, bound, result, rate, _useful_from(bound))


def _can_stop_being_vacuous(bound: Bound) -> bool:
    guarantee = bound.side == "upper" and bound.constants == "explicit"
    return guarantee and bound.trivial is not None and "n" in bound.accepted


def _useful_from(bound: Bound) -> Any:
    if not _can_stop_being_vacuous(bound):
        return None
    value = sympy.Dummy("value")
    ratio = Bound(
        bound.name, value / bound.trivial, uses={value: bound}, quantity=bound.quantity, side="upper"
    )
    try:
        return ratio.solve("n", target=1 - 1e-12)
    except InputError:  # its floor is vacuous
        return None
