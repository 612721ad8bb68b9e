"""Text that a causal model writes itself, in the shape of a user's windows."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from empirical.inputs.examples import Examples, is_scored
from empirical.inputs.models import predictions_in
from empirical.inputs.ordered import predicts_next
from empirical.inputs.purity import rounding_slack


def write_text(model: nn.Module, rows: Examples, draw: Callable[[Tensor], Tensor]) -> Examples:
    """The rows, with each scored target drawn from the model's logits and fed back as the next input.

    First tokens, masks, and any prompt or padding that is not scored stay as they are.
    """
    text = rows.copied_to(model)
    ids, length = _tokens(text), text.targets.shape[1]
    takes_prefixes = _takes_prefixes(model, text[:2])
    for position in range(length):
        seen = _prefix(text, position + 1) if takes_prefixes else text
        logits = predictions_in(seen.run(model)[0])[:, position].reshape(len(text), -1)
        tokens = draw(nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits)
        scored = is_scored(text.targets[:, position]).flatten()
        for place in (text.targets[:, position], *ids[:, position + 1 : position + 2].unbind(1)):
            place[scored] = tokens.reshape(place.shape)[scored].to(place.dtype)
    return text.map(lambda part: part.to(rows.targets.device))


def can_write_more(rows: Examples) -> bool:
    """Whether first tokens and masks are all that written text takes from the rows."""
    scored = is_scored(rows.targets).flatten(1)
    has_prompts = bool((scored[:, 1:] & ~scored[:, :-1]).any())
    ids = _tokens(rows)
    others = [part for part in rows.all_inputs if part is not ids]
    return not has_prompts and all(part.shape == rows.targets.shape for part in others)


def _tokens(text: Examples) -> Tensor:
    return next(part for part in text.all_inputs if predicts_next(Examples((part,), {}, text.targets)))


def _prefix(text: Examples, size: int) -> Examples:
    return text.map(lambda part: part[:, :size] if part.shape[:2] == text.targets.shape[:2] else part)


def _takes_prefixes(model: nn.Module, text: Examples) -> bool:
    """Short inputs halve the work, but many models have a mask or positions of one length only."""
    whole = predictions_in(text.run(model)[0])
    try:
        starts = {size: predictions_in(_prefix(text, size).run(model)[0]) for size in (1, 2)}
    except Exception:  # a model may refuse in any way
        return False
    slack = rounding_slack(whole)
    return all(
        start.shape == whole[:, :size].shape and torch.allclose(start, whole[:, :size], atol=slack)
        for size, start in starts.items()
    )
