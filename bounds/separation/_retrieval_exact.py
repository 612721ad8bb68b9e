"""Exact values for one instance of 1STR. They depend on matrices, so they are functions and not Bounds."""

import numpy as np
from numpy.typing import ArrayLike

from bounds.core import InputError
from bounds.core.checks import finite_array


def exact_construction_risk(*, codes: ArrayLike, logit_scale: float) -> float:
    """Compute the hand-built Transformer's exact risk on 1STR, for a unit linear link and normal tokens.

    Args:
        codes: The positions' codes, (N, d_e).
        logit_scale: The factor on the codes' inner products.

    Returns:
        ‖A − I‖²_F / N, where A is the row softmax of the scaled Gram matrix.

    >>> import bounds
    >>> bounds.separation.exact_construction_risk(codes=[[1, 0], [0, 1]], logit_scale=0)
    0.5
    """
    table = finite_array(codes, "codes", axes=2)
    logits = finite_array(logit_scale, "logit_scale", axes=0) * table @ table.T
    attention = np.exp(logits - logits.max(1, keepdims=True))
    attention /= attention.sum(1, keepdims=True)
    # The missing weight is summed from the others, since 1 − A_tt would cancel.
    np.fill_diagonal(attention, 0)
    return float(np.mean(attention.sum(1) ** 2 + np.square(attention).sum(1)))


def exact_ffn_floor(*, inputs: ArrayLike, direction: ArrayLike) -> float:
    """Compute the least risk on 1STR of a network whose first layer lies in the span of its training inputs.

    Args:
        inputs: The training prompts' data, (n, N, d).
        direction: The link's vector u. A label is ⟨u, x_t⟩.

    Returns:
        The floor for this training set. Its mean over random unit directions is ``ffn_floor``.

    >>> import bounds
    >>> bounds.separation.exact_ffn_floor(inputs=[[[1, 0], [0, 0]]], direction=[1, 0])
    0.5
    """
    prompts, u = finite_array(inputs, "inputs", axes=3), finite_array(direction, "direction", axes=1)
    n, N, d = prompts.shape
    if len(u) != d:
        raise InputError(f"direction must have d = {d} entries, as the tokens do, but has {len(u)}")
    _, strengths, basis = np.linalg.svd(prompts.reshape(n, N * d), full_matrices=False)
    spanned = basis[strengths > strengths[0] * max(n, N * d) * np.finfo(float).eps]
    seen = np.square(spanned.reshape(-1, N, d) @ u).sum() / N
    return max(0.0, float(u @ u - seen))
