"""`head_ranks`: which rank each head of a trained model needs, and what that costs."""

import os
from typing import Any

import torch
from torch import nn

from empirical.heads.costs import FEWEST_EXAMPLES, Split, Study
from empirical.heads.gradients import Subject
from empirical.heads.hub import opened
from empirical.heads.result import EIGHTHS, HeadRanks
from empirical.heads.sites import Part, role_of
from empirical.inputs.numbers import whole_numbers
from empirical.sweeps.progress import progress_bar

_TOKENS = 12_288
_LEAST_DEFAULT_SAMPLE = 96
_LEAST_DEFAULT_LABELS = 1024


def head_ranks(
    model: nn.Module | str | os.PathLike[str],
    inputs: Any,
    part: Part = "keys",
    *,
    regression: bool | None = None,
    sample: int | None = None,
    length: int = 64,
    seed: int = 0,
    progress: bool = True,
) -> HeadRanks:
    """Find which rank each attention head needs, and predict and measure what narrower heads cost.

    The cost is how far the outputs move, so no labels are needed. The model is not changed.

    Args:
        model: Any module with softmax attention, or a Hugging Face name or folder.
        inputs: Examples like those that the model will see, and as long. Targets, if given, only say which
            outputs count. For a Hugging Face model, also a text file, a text or a list of texts.
        part: Whether to narrow the "keys", with the queries, or the "values".
        regression: Whether the outputs are numbers and not logits. By default the targets decide.
            Without targets, they are numbers if there is one to a row.
        sample: The most examples to use. The default is 12,288 tokens' worth, and at least 96 examples and
            1,024 labels.
        length: The tokens in each sequence that a text is cut into.
        seed: Of the choice of examples and the random gradients.
        progress: Whether to show progress on stderr.

    Returns:
        A `HeadRanks`.

    >>> import empirical
    >>> _ = torch.manual_seed(0)
    >>> model = nn.Sequential(nn.TransformerEncoderLayer(16, 2, 16, batch_first=True), nn.Linear(16, 3))
    >>> ranks = empirical.head_ranks(model, torch.randn(100, 6, 16))
    >>> ranks.predict(m_h=2) > ranks.predict(m_h=6), int(ranks.ranks(m_h=4)["rank"].sum())
    (True, 8)
    >>> ranks.cut(m_h=4)(torch.randn(1, 6, 16)).shape
    torch.Size([1, 6, 3])
    """
    role_of(part)
    whole_numbers(FEWEST_EXAMPLES, 10**7).check_if_given(sample=sample)
    whole_numbers(4, 2**20).check(length=length)
    whole_numbers(0, 2**63 - 1).check(seed=seed)
    module, examples = opened(model, inputs, length)
    subject, generator = Subject(module, examples, regression), torch.Generator().manual_seed(int(seed))
    usual = max(_TOKENS // subject.positions, _LEAST_DEFAULT_SAMPLE, _LEAST_DEFAULT_LABELS // subject.labels)
    split = Split.of(examples, sample or usual, generator)
    with progress_bar("heads", shown=progress) as show:
        advance = split.advancing(show, cuts=2 * len(EIGHTHS))
        return HeadRanks(module, Study(subject, split, part, generator, advance), advance)
