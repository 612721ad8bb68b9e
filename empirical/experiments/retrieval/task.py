"""q-sparse token regression: each position names q tokens, and its label is a function of them.

A task holds one instance per seed, for a stack of models. So every tensor starts with a member axis.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from bounds.core.errors import InputError, unknown
from empirical.inputs import numbers
from empirical.training.streams import stream

Link = Callable[[Tensor], Tensor]
"""Maps the retrieved tokens, (members, n, N, q, d), to labels, (members, n, N)."""

LINKS = ("linear", "hermite", "squared-norm")
MOST_TOKENS = 1_000_000


@dataclass(frozen=True)
class Prompts:
    """n prompts for each member of a stack."""

    tokens: Tensor
    """(members, n, N, D_e): the data, the position's own code, then the codes of its q targets."""
    targets: Tensor
    """(members, n, N, q): the positions asked for."""
    labels: Tensor
    """(members, n, N)."""


class QSTR:
    """q-sparse token regression: each position names q tokens, and its label is a function of them.

    The data are standard normal, and the targets independent and uniform. With unit vectors u_j drawn per
    seed, the named links are

    - ``linear``: Σ_j ⟨u_j, x_j⟩ / √q
    - ``hermite``: Σ_j (⟨u_j, x_j⟩² − 1) / √(2q)
    - ``squared-norm``: Σ_j (‖x_j‖² − d) / √(2qd)

    Args:
        N: Tokens in a prompt.
        d: The dimension of a token's data.
        q: Tokens that a label depends on.
        simple: Whether all positions of a prompt share their targets.
        link: A name, or a function from the retrieved data (seeds, n, N, q, d) to labels (seeds, n, N).
        seeds: One instance of the task for each. Every tensor starts with this axis.
        d_e: Entries of a position's code, which has unit length. By default ⌊5 ln N⌋.
        scaled_codes: Whether to multiply the codes by √(d/q) inside the tokens, as the theorems do.
        device: Where the prompts go.

    >>> task = QSTR(N=8, d=10, q=2, link="hermite", seeds=[0, 1, 2])
    >>> prompts = task.sample(5, task.streams("train"))
    >>> tuple(prompts.tokens.shape), tuple(prompts.labels.shape)
    ((3, 5, 8, 40), (3, 5, 8))
    """

    def __init__(
        self,
        *,
        N: int,
        d: int = 10,
        q: int = 1,
        simple: bool = False,
        link: str | Link = "linear",
        seeds: Sequence[int] = (0,),
        d_e: int | None = None,
        scaled_codes: bool = False,
        device: str = "cpu",
    ) -> None:
        numbers.whole_numbers(2, MOST_TOKENS).check(N=N)
        numbers.COUNT.check(d=d, q=q, **{"the number of seeds": len(seeds)})
        numbers.COUNT.check_if_given(d_e=d_e)
        if not callable(link) and link not in LINKS:
            raise InputError(unknown("link", link, LINKS))
        self.N, self.d, self.q, self.simple, self.link = N, d, q, simple, link
        self.seeds, self.device = tuple(seeds), device
        self.d_e = math.floor(5 * math.log(N)) if d_e is None else d_e
        if self.d_e < math.log2(N):
            raise InputError(f"codes of d_e = {self.d_e} signs cannot tell N = {N} positions apart")
        self.token_size = d + (q + 1) * self.d_e
        self.code_scale = math.sqrt(d / q) if scaled_codes else 1.0
        codes = [_distinct_codes(N, self.d_e, own) for own in self.streams("codes")]
        self.codes = torch.stack(codes).to(device)
        """(members, N, d_e), each of unit length."""
        directions = torch.stack([torch.randn(q, d, generator=own) for own in self.streams("directions")])
        self.directions = (directions / directions.norm(dim=-1, keepdim=True)).to(device)
        """(members, q, d): the link's unit vectors."""

    def streams(self, *purpose: str | int) -> list[Generator]:
        """Make a random generator for each seed.

        Args:
            purpose: Labels, such as "weights" or "train". The same ones give the same numbers again.

        Returns:
            Fresh generators, in the order of ``seeds``.
        """
        return [stream(seed, "qstr", self.N, self.q, *purpose) for seed in self.seeds]

    def sample(self, n: int, streams: Sequence[Generator]) -> Prompts:
        """Draw prompts.

        Args:
            n: How many for each seed.
            streams: From :meth:`streams`. They advance, so the next call draws new prompts.

        Returns:
            Their ``tokens``, ``targets`` and ``labels``.
        """
        draws = [self._draw(n, own) for own in streams]
        x, targets = (torch.stack(part).to(self.device) for part in zip(*draws, strict=True))
        members = len(self.seeds)
        codes = self.code_scale * self.codes
        own_codes = codes.unsqueeze(1).expand(-1, n, -1, -1)
        target_codes = _look_up(codes, targets).view(members, n, self.N, -1)
        return Prompts(torch.cat([x, own_codes, target_codes], -1), targets, self._label(x, targets))

    def _draw(self, n: int, generator: Generator) -> tuple[Tensor, Tensor]:
        x = torch.randn(n, self.N, self.d, generator=generator)
        targets = torch.randint(self.N, (n, 1 if self.simple else self.N, self.q), generator=generator)
        return x, targets.expand(n, self.N, self.q)

    def _label(self, x: Tensor, targets: Tensor) -> Tensor:
        if callable(self.link):
            retrieved = _look_up(x.flatten(0, 1), targets.flatten(0, 1)).view(*targets.shape, self.d)
            labels = self.link(retrieved)
            if not isinstance(labels, Tensor) or labels.shape != retrieved.shape[:3]:
                raise InputError(
                    f"a link must map tokens of shape {tuple(retrieved.shape)} "
                    f"to a tensor of shape {tuple(retrieved.shape[:3])}"
                )
            return labels
        if self.link == "squared-norm":
            terms = (x.square().sum(-1, keepdim=True) - self.d) / math.sqrt(2 * self.d)
        else:
            terms = torch.stack([own @ u.T for own, u in zip(x, self.directions, strict=True)])
        if self.link == "hermite":
            terms = (terms.square() - 1) / math.sqrt(2)
        return _sum_of_targets(terms, targets) / math.sqrt(self.q)


class HalfEmptyQSTR(QSTR):
    """The prompts on which fewer than q heads must fail.

    The last ⌈N/2⌉ tokens are zero and ask for the first q, with label Σ_j (‖x_j‖² − d) / √(qd). The
    others ask for the last q, with label 0. For even N, predicting zero has risk 1.

    >>> task = HalfEmptyQSTR(N=6, d=3, q=2)
    >>> task.sample(1, task.streams("train")).targets[0, 0].tolist()
    [[4, 5], [4, 5], [4, 5], [0, 1], [0, 1], [0, 1]]
    """

    def __init__(self, *, N: int, d: int, q: int, seeds: Sequence[int] = (0,), device: str = "cpu") -> None:
        if 2 * q >= N:
            raise InputError(f"the half-empty task needs q < N/2, but q = {q} and N = {N}")
        super().__init__(N=N, d=d, q=q, seeds=seeds, device=device)
        self.first_empty = N // 2

    def _draw(self, n: int, generator: Generator) -> tuple[Tensor, Tensor]:
        x = torch.zeros(n, self.N, self.d)
        x[:, : self.first_empty] = torch.randn(n, self.first_empty, self.d, generator=generator)
        targets = torch.arange(self.q).repeat(self.N, 1)
        targets[: self.first_empty] += self.N - self.q
        return x, targets.expand(n, -1, -1)

    def _label(self, x: Tensor, targets: Tensor) -> Tensor:
        labels = _sum_of_targets(x.square().sum(-1, keepdim=True) - self.d, targets) / math.sqrt(
            self.q * self.d
        )
        labels[..., : self.first_empty] = 0
        return labels


def without_codes(task: QSTR, n: int, generator: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """The data, targets and labels of n prompts, for a task with one seed."""
    x, targets = (part.to(task.device) for part in task._draw(n, generator))
    return x, targets, task._label(x[None], targets[None])[0]


def _sum_of_targets(terms: Tensor, targets: Tensor) -> Tensor:
    """Σ_j terms[target j, j] at each position. ``terms`` is (members, n, N, q or 1).

    Each token is scored before the lookup, because fetching one number is far faster than fetching d.
    """
    return terms.expand_as(targets).gather(2, targets).sum(-1)


def _distinct_codes(N: int, d_e: int, generator: Generator) -> Tensor:
    """Random signs, drawn again where they repeat: no model can tell equal codes apart."""
    codes: dict[tuple[int, ...], None] = {}
    while len(codes) < N:
        bits = torch.randint(2, (N - len(codes), d_e), generator=generator)
        codes.update(dict.fromkeys(map(tuple, bits.tolist())))
    return (2.0 * torch.tensor(list(codes)) - 1) / math.sqrt(d_e)


def _look_up(tables: Tensor, rows: Tensor) -> Tensor:
    """``tables[k, rows[k]]`` for every k, flattened. One flat lookup is far faster than a gather."""
    count, length, width = tables.shape
    offsets = length * torch.arange(count, device=rows.device).unsqueeze(1)
    return tables.reshape(-1, width).index_select(0, (rows.reshape(count, -1) + offsets).flatten())
