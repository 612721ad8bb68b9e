"""What the risk bounds assume, and which of it a model's ordinary use would break."""

from typing import Any

from empirical.audits.network.network import Network
from empirical.audits.network.steps import Projection, walk

_GAP, _EXCESS = "train-test gap", "excess risk"

Row = dict[str, Any]


def assumption_rows(
    network: Network, B_x: float, *, classes: int | None, labelled: bool, start: str | None
) -> list[Row]:
    """A row for each assumption. ``in_use`` starts with Broken, Met or Unknown; ``breaks`` lists bounds."""
    rows = [
        _output(network, classes),
        _loss(classes),
        _sampling(network, labelled),
        _inputs(network, B_x),
        _row(
            "training",
            "The excess risk takes the true function to be in the class, and training to reach its loss. "
            "The other bounds hold for any training, of an architecture that was fixed beforehand.",
            "Unknown: the weights do not show it.",
        ),
    ]
    if start is not None:
        assumed = f"The start, {start}, was fixed without seeing the training data."
        rows.append(_row("start", assumed, "Unknown: the weights do not show it."))
    return rows


def _output(network: Network, classes: int | None) -> Row:
    if classes:
        assumed = f"The excess risk is for logits over {classes:,} classes, as large as the norms allow."
        return _row("output", assumed, "Met if the outputs are logits.")
    assumed = "The excess risk is for one output number, clipped to [−1, 1], with labels in [−1, 1]."
    *_, last = walk(network.steps)
    in_use = (
        "Unknown: the audit ends at the last hidden states, and counts no readout that is trained with them."
    )
    if network.output_width == 1 and isinstance(last, Projection):
        in_use = f"Met if its clip, {last.radius:g}, and the labels are at most 1."
    elif network.output_width == 1:
        in_use = "Unknown: the model gives one number, but does not clip it."
    return _row("output", assumed, in_use)


def _loss(classes: int | None) -> Row:
    assumed = (
        f"The excess risk is for {'cross-entropy' if classes else 'squared loss'}. The gap is for a loss in "
        "[0, 1] that is 1-Lipschitz in the output at each position, averaged over positions."
    )
    if not classes:
        return _row("loss", assumed, "Unknown: the weights do not show the loss.")
    assumed += " Where labels are padded, which positions are scored must not depend on the labels."
    in_use = (
        "Broken for the gap by cross-entropy, which is unbounded. The gap holds for it once it is capped "
        "at any c ≥ √2 and divided by c."
    )
    return _row("loss", assumed, in_use, _GAP)


def _sampling(network: Network, labelled: bool) -> Row:
    assumed = "The n training sequences are independent draws from the test distribution."
    gives_tokens = network.has_head and network.output_width == network.vocabulary
    if labelled or not gives_tokens:
        return _row("sampling", assumed, "Unknown: it depends on how the training data were collected.")
    in_use = (
        "Broken by ordinary pre-training: windows cut from one document are dependent, and prompts "
        "come from another distribution. n counts sequences, not tokens."
    )
    return _row("sampling", assumed, in_use, _GAP, _EXCESS)


def _inputs(network: Network, B_x: float) -> Row:
    assumed = f"Every {'input token' if network.patches is None else 'patch'} has norm at most {B_x:.4g}."
    if network.example:
        assumed += (
            " With inputs and no N, examples have those inputs' lengths."
            f" The module treats each as it did one of shape {network.shape}. Its Python numbers, "
            "masks and rotary angles were fixed before the data, and a mask that is passed in holds 0 and 1."
        )
    if network.vocabulary:
        return _row("inputs", assumed, "Met: token ids are one-hot vectors.")
    return _row("inputs", assumed, "Unknown: it must hold for the whole population.")


def _row(about: str, assumed: str, in_use: str, *breaks: str) -> Row:
    return {"about": about, "assumed": assumed, "in_use": in_use, "breaks": list(breaks)}
