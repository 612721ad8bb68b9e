"""A user's model as it was read: its steps, what they leave out, and the real model to check them against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from empirical.audits.network.steps import Attention, Embedding, Step, main_input, walk
from empirical.audits.network.token_steps import Cut, Flatten
from empirical.inputs.checkpoints.tensors import Checkpoint
from empirical.inputs.examples import Examples

USUAL_LENGTH = 512

Forward = Callable[[Examples], Tensor]
"""The real model's output, with the examples along the first axis."""


@dataclass(frozen=True)
class Network:
    """What a layout or a recording gives."""

    checkpoint: Checkpoint
    family: str
    steps: tuple[Step, ...]
    has_head: bool
    """Whether the steps go on from the last hidden states to a task's output."""
    shape: tuple[Any, ...]
    """Of one example. For a sequence it starts with the largest length, or with None for any."""
    output_width: int
    settings: dict[str, Any]
    """Those that were used, such as ``H`` and ``activation``."""
    used: frozenset[str]
    unused: dict[str, str]
    """Each other tensor, with the reason."""
    real: Forward | str = ""
    """The real model's forward pass, or why there is none."""
    module: nn.Module | None = None
    """The live module, if it is one."""
    left_out: tuple[str, ...] = ()
    """Parts of the model that were not read. The forward check does not run them, so it cannot clear them."""
    unconfirmed: tuple[str, ...] = ()
    """What was assumed of the model, and stays in doubt unless the forward check is passed."""
    example: Examples | None = None
    """The one example on which a module was recorded. None for a layout."""
    link: tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]] | None = None
    """A closing softmax or sigmoid, and its inverse. Every bound ends at the logits before it."""

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def attentions(self) -> list[Attention]:
        return [step for step in walk(self.steps) if isinstance(step, Attention)]

    @property
    def vocabulary(self) -> int:
        """The number of token ids, or 0 for a model of vectors or images."""
        return self.steps[0].weight.shape[1] if isinstance(self.steps[0], Embedding) else 0

    @property
    def patches(self) -> Tensor | None:
        """`Cut.places`, for a model that cuts its examples into tokens."""
        return self.steps[0].places if isinstance(self.steps[0], Cut) else None

    @property
    def has_one_shape(self) -> bool:
        return any(isinstance(step, Cut | Flatten) for step in walk(self.steps))

    def length(self, batch: Examples) -> int:
        return main_input(batch).shape[1] if self.patches is None else len(self.patches)

    def covered_length(self, batches: Sequence[Examples] = ()) -> int:
        """The N of the bounds, unless the user gives one. It enters only the logarithm of a norm cover."""
        own = (self.shape[0] or self.settings.get("N")) if self.patches is None else len(self.patches)
        return own or max(map(self.length, batches), default=USUAL_LENGTH)

    def largest_norm(self, batches: Sequence[Examples]) -> float:
        """The largest norm of an input vector or patch. Token ids are one-hot vectors."""
        if self.vocabulary:
            return 1.0
        inputs = (main_input(batch).cpu().double() for batch in batches)
        tokens = (x if self.patches is None else x.flatten(1)[:, self.patches] for x in inputs)
        return max((float(x.norm(dim=2).max()) for x in tokens), default=0.0)

    def doubts(self, *, checked: bool, N: int = 0) -> list[str]:
        """Why this may not be the user's model. Any such reason makes its bounds indications.

        ``checked`` says whether the forward check was passed, and ``N`` is the length that bounds claim.
        """
        found = [*self.left_out, *([] if checked else self.unconfirmed)]
        if self.example and self.covered_length() < N:
            found.append(f"the module was recorded on {self.covered_length():,} tokens, fewer than N = {N:,}")
        return found
