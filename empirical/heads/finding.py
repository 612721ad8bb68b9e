"""Finding every softmax attention of a model, and its heads, by running it on a few examples."""

import math
from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.heads.sites import Layout, Site
from empirical.heads.tracing import Candidate, Operand, candidates
from empirical.inputs.examples import Examples

_OTHER_EXAMPLES = 4
"""Tried beside the first, to see whether the data decide how often attention runs."""


class AttendsAcrossExamples(InputError):
    """The model is wrong, and not merely one whose attention cannot be read."""


def find_attention(model: nn.Module, examples: Examples) -> list[Site]:
    """List a model's softmax attentions, in the order in which they first run.

    Args:
        model: A module in evaluation mode, which is run itself. Attention may be
            ``scaled_dot_product_attention``, one of torch's layers, or a softmax between two products by
            ``@``, ``bmm`` or ``einsum``.
        examples: Inputs to run it on. A few are used.

    Returns:
        A `Site` for each, with ``name``, ``heads``, ``key_groups``, ``key_dim`` and ``value_dim``.

    >>> from empirical.inputs.reading import read_inputs
    >>> layer = nn.TransformerEncoderLayer(12, 3, batch_first=True).eval()
    >>> [site] = find_attention(layer, read_inputs(torch.randn(8, 5, 12), layer))
    >>> site.name, site.heads, site.key_dim
    ('self_attn', 3, 4)
    """
    # Between two and three copies of one example, only an axis that holds the examples changes its size.
    two, three = (candidates(model, examples[torch.zeros(count, dtype=torch.long)]) for count in (2, 3))
    rows = torch.linspace(0, len(examples) - 1, _OTHER_EXAMPLES + 1).long().unique()[1:]
    check_same_calls(_calls(two), _calls(three))
    for row in rows:
        check_same_calls(_calls(two), _calls(candidates(model, examples[row.repeat(2)])))
    found = [_site(model, *pair) for pair in zip(two, three, strict=True)]
    calls = Counter(site for site in found if site)
    if not calls:
        raise InputError(
            f"no softmax attention ran in {type(model).__name__}: it must use scaled_dot_product_attention, "
            "torch's attention layers, or a softmax between two products by @, bmm or einsum"
        )
    sites = []
    for site, count in calls.items():
        neighbours = [other for other in calls if other.module == site.module]
        if any(_clash(site, other) for other in neighbours if other != site):
            raise InputError(
                f"{site.name} is not plain attention: its weights come from several products of queries and "
                "keys, or its heads differ from one call to the next"
            )
        number = f"[{neighbours.index(site)}]" if len(neighbours) > 1 else ""
        sites.append(replace(site, name=site.name + number, calls=count))
    return sites


def _calls(found: list[Candidate]) -> Counter[str]:
    return Counter(candidate.frame.path for candidate in found)


def check_same_calls(expected: Counter[str], seen: Counter[str]) -> None:
    """Refuse a model whose attention ran a different number of times, counted by module."""
    for path in expected | seen:
        if expected[path] != seen[path]:
            raise InputError(
                f"how often attention runs depends on the data ({expected[path]} and {seen[path]} times in "
                f"{path or 'the model'}), so its heads cannot be told apart"
            )


def _clash(site: Site, other: Site) -> bool:
    """Whether two sites of one module share a product, or come from calls that made different numbers."""
    return site.first == other.first or site.second == other.second or site.products != other.products


def _site(model: nn.Module, two: Candidate, three: Candidate) -> Site | None:
    """None where the keys or values are parameters, as in a router or a classifier."""
    if not (_example_axes(two.keys, three.keys) and _example_axes(two.values, three.values)):
        return None
    name = two.frame.path or type(model).__name__
    queries, keys = two.queries, two.keys
    key_feature, key_heads, query_heads = _roles(queries, keys, two.logits)
    value_feature, value_heads, output_heads = _roles(two.outputs, two.values, two.weights)
    if len(key_feature) != 1 or not value_feature:
        return None
    # Learnt queries lack the examples' axis, which is then no position of the keys.
    if set(keys.letters) <= {*queries.letters, *_example_axes(keys, three.keys)}:
        raise AttendsAcrossExamples(
            f"{name} attends across examples, not within each: is batch_first=True missing?"
        )
    # An axis that the examples share with something else holds heads, unless heads have an axis of their own.
    folded = not any(
        size > 1 and letter in query_heads and letter not in _example_axes(queries, three.queries)
        for letter, size in zip(queries.letters, queries.tensor.shape, strict=True)
    )
    query_layout = _layout(queries, three.queries, query_heads, key_feature[0], folded)
    key_layout = _layout(keys, three.keys, key_heads, key_feature[0], folded)
    value_layout = _layout(two.values, three.values, value_heads, value_feature[-1], folded)
    output_layout = _layout(two.outputs, three.outputs, output_heads, value_feature[-1], folded)
    if query_layout.count != output_layout.count:
        raise InputError(
            f"{name} has {query_layout.count} heads at its logits and {output_layout.count} at its outputs"
        )
    return Site(
        name,
        two.frame.path,
        two.frame.products,
        two.first,
        two.second,
        (queries.place, keys.place),
        query_layout,
        key_layout,
        output_layout,
        _groups(key_layout.by_head(keys.tensor), query_layout.count),
        _groups(value_layout.by_head(two.values.tensor), query_layout.count),
    )


def _roles(own: Operand, shared: Operand, matrix: str) -> tuple[list[str], list[str], list[str]]:
    """Of queries, keys and logits, the axes of the features, of the key heads and of the query heads.

    Outputs, values and weights are read in the same way.
    """
    features = [letter for letter in own.letters if letter not in matrix]
    heads = [letter for letter in matrix if letter in own.letters and letter in shared.letters]
    # Of the axes that only the queries have, the last is their position, and the others are grouped heads.
    grouped = [letter for letter in matrix if letter not in shared.letters][:-1]
    return features, heads, heads + grouped


def _example_axes(two: Operand, three: Operand) -> list[str]:
    sizes = zip(two.letters, two.tensor.shape, three.tensor.shape, strict=True)
    return [letter for letter, fewer, more in sizes if fewer != more]


def _layout(two: Operand, three: Operand, heads: list[str], feature: str, folded: bool) -> Layout:
    """Whatever is no example, head or feature is a position."""
    letters, tensor, split = list(two.letters), two.tensor, None
    for letter in _example_axes(two, three)[:1]:
        axis = letters.index(letter)
        size = tensor.shape[axis] // 2
        outer, inner = tensor.unflatten(axis, (2, size)), tensor.unflatten(axis, (size, 2))
        # The two examples are copies, so the right way of splitting the axis shows two equal halves.
        examples_first = outer.diff(dim=axis).abs().max() <= inner.diff(dim=axis + 1).abs().max()
        rest = letter if folded else "window"
        letters[axis : axis + 1] = ["example", rest] if examples_first else [rest, "example"]
        split = (axis, (-1, size) if examples_first else (size, -1))
        tensor = outer if examples_first else inner
    leading = [letter for letter in ("example", *heads) if letter in letters]
    positions = [axis for axis, letter in enumerate(letters) if letter not in (*leading, feature)]
    order = (*map(letters.index, leading), *positions, letters.index(feature))
    sizes, head_axes = tensor.permute(order).shape, range(leading.count("example"), len(leading))
    return Layout(
        split, order, head_axes, count=math.prod(sizes[axis] for axis in head_axes), width=sizes[-1]
    )


def _groups(shared: Tensor, heads: int) -> tuple[int, ...]:
    """Number the query heads by their keys or values. Equal ones are one head that was repeated."""
    rows = shared[0].flatten(1)
    firsts = [
        next((other for other in range(head) if row.any() and torch.equal(row, rows[other])), head)
        for head, row in enumerate(rows)
    ]
    distinct = sorted(set(firsts))
    return tuple(distinct.index(firsts[head * len(rows) // heads]) for head in range(heads))
