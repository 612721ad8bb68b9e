"""Several bounds on one setting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bounds._catalogue import get
from bounds._compare import paper_table
from bounds._compare.conversions import converted
from bounds._compare.rows import Row, row_of, row_of_order
from bounds.core import Bound, InputError, Order, Source, unknown
from bounds.core.evaluate.arguments import as_list
from bounds.core.labels import checked
from bounds.core.render.text import html_table, text_table
from bounds.published import CLAIMED_RATES, ClaimedRate

Entry = Bound | Order | ClaimedRate | str


@dataclass(eq=False, repr=False)
class Comparison(Sequence[Row]):
    """Several bounds evaluated on one setting, as a sequence of rows. `compare` returns one.

    It prints as a table, and `empirical.plot_comparison` draws it.

    Each row has ``name``, ``bound``, ``result``, ``rate``, ``order``, ``conversion`` and ``useful_from``, the
    least n at which the bound is not vacuous.

    Example:
        >>> import bounds
        >>> (row,) = bounds.compare(["risk.offset_finite"], functions=1000, offset=1, n=100)
        >>> round(row.result.value, 4), row.rate
        (0.0345, Rate(power=-1, log_power=0))
    """

    over: str
    """The keyword that is compared over."""
    setting: dict[str, Any]
    """The keywords that were passed."""
    claimed_rates: dict[str, ClaimedRate]
    """The results known by their rate alone, by label. They follow the rows in every table."""
    _rows: tuple[Row, ...]
    _shows_orders: bool

    @property
    def n(self) -> Any:
        """The sample sizes that were passed, or None."""
        return self.setting.get("n")

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._rows[index]

    def to_dict(self) -> dict[str, Any]:
        """Convert the comparison to values that strict JSON can hold.

        Returns:
            A dict of the keyword that it goes ``over``, and the ``rows`` of `to_dicts`.

        Example:
            >>> import bounds
            >>> bounds.compare("risk.offset_finite", functions=10, offset=1).to_dict()["over"]
            'n'
        """
        return {"over": self.over, "rows": self.to_dicts()}

    def to_dicts(self) -> list[dict[str, Any]]:
        """Convert the rows to strict JSON values, which ``pandas.DataFrame`` also takes.

        Returns:
            One dict for each bound, then one for each result that is known by its rate alone.

        Example:
            >>> import bounds
            >>> bounds.compare("risk.offset_finite", functions=10, offset=1).to_dicts()[0]["order"]
            'Õ(1/n)'
        """
        return [row.to_dict() for row in self] + [
            {
                "name": name,
                "quantity": rate.quantity,
                "value": None,
                "order": rate.order,
                "claim": str(rate.source),
            }
            for name, rate in self.claimed_rates.items()
        ]

    def to_latex(self) -> str:
        """Write a LaTeX table of each bound's source, assumptions, order and value.

        Returns:
            A table as wide as the line, with notes below it. It needs the packages booktabs, amsmath and
            amssymb, and cites the entries of `bibtex`.

        Example:
            >>> import bounds
            >>> "toprule" in bounds.compare("risk.offset_finite", functions=10, offset=1).to_latex()
            True
        """
        return paper_table.latex(self._rows, self.claimed_rates, self.setting)

    def to_markdown(self) -> str:
        """Write the table of `to_latex` in Markdown.

        Returns:
            The table and its notes, with mathematics between dollar signs.

        Example:
            >>> import bounds
            >>> print(bounds.compare("risk.offset_finite", functions=10, offset=1).to_markdown())
            | Source | Assumptions | Order | Value |
            ...
        """
        return paper_table.markdown(self._rows, self.claimed_rates, self.setting)

    def bibtex(self) -> str:
        """Write the BibTeX entries that `to_latex` cites.

        Returns:
            The text of a .bib file, with each work once.

        Example:
            >>> import bounds
            >>> print(bounds.compare("published.truong_gap").bibtex())
            @misc{truong2024rankdependent,
            ...
        """
        cited: list[Any] = [*(row.original or row.bound for row in self), *self.claimed_rates.values()]
        works = {item.source.key: item.source for item in cited if isinstance(item.source, Source)}
        return "\n\n".join(work.bibtex() for work in works.values())

    def __repr__(self) -> str:
        return "\n".join([text_table(*self._table()), *self._conversions()])

    def _repr_html_(self) -> str:
        return html_table(*self._table(), caption="; ".join(self._conversions()))

    def _conversions(self) -> list[str]:
        return [f"{row.name}: {row.conversion}" for row in self if row.conversion]

    def _table(self) -> tuple[list[list[str]], list[str]]:
        headings = {"name": "bound", "quantity": "quantity"}
        if self._shows_orders:
            headings["order"] = "order"
        if not self._shows_orders or any(row.result is not None for row in self):
            headings |= {"value": "value", "rate": f"rate in {self.over}"}
            headings |= {"useful_from": "not vacuous from n"} if self.over == "n" else {}
        headings["status"] = "status"
        lines = [[row.cell(column) for column in headings] for row in self]
        for name, rate in self.claimed_rates.items():
            status = f"{rate.order} is the claim of {rate.source}, known by its rate alone"
            cells = {"name": name, "quantity": rate.quantity, "order": rate.order, "status": status}
            lines.append([cells.get(column, "-") for column in headings])
        return lines, list(headings.values())


def compare(
    *bounds: Entry | Iterable[Entry] | Mapping[str, Entry],
    over: str | None = None,
    quantity: str | None = None,
    order: Iterable[str] | None = None,
    logs: bool | None = None,
    **values: Any,
) -> Comparison:
    """Evaluate several bounds on one setting, giving each only the keywords that it takes.

    Args:
        bounds: Bounds, their names or their orders: one by one, in a list, or in a dict from labels. The
            rates in `bounds.published` may be among them.
        over: The keyword to compare over, which needs no value. By default it is the one that was given a
            list, or else ``n``.
        quantity: Convert each entropy or Rademacher complexity to a ``"complexity"``, a ``"train-test gap"``
            or an ``"excess risk"``. Each row then says how.
        order: The variables of the orders in the table. By default, each bound's sizes.
        logs: Keep the logarithmic factors of the orders.
        values: The setting. With ``order`` or ``logs``, or with no setting at all, a bound that lacks values
            still gets its order. An order-only bound has a value only if it is anchored or has ``constant``.

    Returns:
        A `Comparison`.

    Example:
        >>> import bounds
        >>> setting = dict(H=2, d=16, B_x=1, B_QK=2, B_V=1, B_C=1, B_w=1, sigma=0.5, D=2, train_excess=0)
        >>> print(bounds.compare(["risk.offset_rank", "risk.offset_norm"], n=1e6, rank=2, B_11=8, **setting))
        bound             quantity     value              rate in n   not vacuous from n  status
        risk.offset_rank  excess risk  0.138876           n^-1·ln(n)  ...                 explicit ...
        risk.offset_norm  excess risk  27.1064 (vacuous)  n^(-1/3)    ...                 explicit ...
    """
    entries = list(_labelled(bounds))
    if not entries:
        raise InputError("compare needs at least one bound")
    # A user's own formula may have a symbol with the name of an option.
    own = {key for _, item in entries if isinstance(item, Bound) for key in item.accepted}
    options: dict[str, Any] = {"over": over, "quantity": quantity, "order": order, "logs": logs}
    values |= {key: x for key, x in options.items() if key in own and x is not None}
    over, quantity, order, logs = (None if key in own else x for key, x in options.items())
    quantity = None if quantity is None else checked("quantity", quantity)
    has_orders = any(isinstance(item, Order) for _, item in entries)
    if has_orders and (quantity or order is not None or logs is not None or values):
        raise InputError(
            "an order is shown as it is: to convert it, or set its variables or values, pass its bound"
        )
    named = [(name, item, *converted(item, quantity)) for name, item in entries if isinstance(item, Bound)]
    variables = None if order is None else tuple(map(str, as_list(order)))
    accepted = dict.fromkeys(["n", *(key for _, _, bound, _ in named for key in bound.accepted)])
    for key in (*values, *(variables or ()), over or "n"):
        if key not in accepted:
            raise InputError(unknown("keyword", key, accepted))
    swept = list(dict.fromkeys([*([over] if over else []), *(k for k, x in values.items() if _is_list(x))]))
    if len(swept) > 1:
        raise InputError(f"compare goes over one keyword, but both {swept[0]} and {swept[1]} vary")
    over = swept[0] if swept else "n"
    wants_orders = has_orders or order is not None or bool(logs)
    shared: dict[str, Any] = {"over": over, "variables": variables, "logs": bool(logs)}
    evaluated = (
        row_of(*entry, values, **shared, needs_values=bool(values) and not wants_orders) for entry in named
    )
    rows = [
        row_of_order(name, item) if isinstance(item, Order) else next(evaluated)
        for name, item in entries
        if not isinstance(item, ClaimedRate)
    ]
    claimed_rates = {name: item for name, item in entries if isinstance(item, ClaimedRate)}
    shows_orders = wants_orders or any(row.is_order_alone for row in rows)
    return Comparison(over, values, claimed_rates, tuple(rows), shows_orders)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def _labelled(items: Iterable[Any]) -> Iterator[tuple[str, Bound | Order | ClaimedRate]]:
    for item in items:
        if isinstance(item, Mapping):
            yield from ((str(label), _found(entry)) for label, entry in item.items())
        else:
            for entry in map(_found, as_list(item)):
                yield (entry._bound if isinstance(entry, Order) else entry).name, entry


def _found(item: Any) -> Bound | Order | ClaimedRate:
    if not isinstance(item, Entry):
        raise InputError(f"compare takes bounds, their names or their orders, not {type(item).__name__}")
    return (CLAIMED_RATES.get(item) or get(item)) if isinstance(item, str) else item
