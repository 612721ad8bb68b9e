"""The labels that say what a number guarantees."""

from bounds.core.errors import InputError, unknown

LABELS: dict[str, dict[str, str]] = {
    "quantity": {
        "entropy": "the logarithm of a covering number",
        "complexity": "a Rademacher complexity, offset or ordinary",
        "excess risk": "risk above that of the best predictor",
        "train-test gap": "risk minus training loss",
        "risk": "expected loss on a new example",
        "approximation error": "error of the best model in a class",
        "size": "states, bits or symbols of a model",
        "samples": "training sequences",
    },
    "side": {
        "upper": "the quantity is at most the value",
        "lower": "the quantity is at least the value",
        "exact": "the quantity equals the value",
        "approximate": "a prediction, not a bound",
    },
    "holds": {
        "always": "no chance is involved",
        "in expectation": "on average over the training sample",
        "with probability 1 − δ": "except on a fraction δ of training samples",
    },
    "constants": {
        "explicit": "every constant is known",
        "order-only": "a factor is unknown, so only the shape means anything",
        "as-printed": "another paper's number, which this package does not vouch for",
    },
    "origin": {
        "published": "the statement is the paper's",
        "rederived": "the paper's result, with its formula recovered from the proof",
        "restated": "the paper's result, read only in another paper's account of it",
        "derived": "proved in this project, in the manner of any cited work",
        "standard": "a textbook inequality",
        "user": "defined outside this package",
    },
}

_TYPED = {
    "with probability 1 - delta": "with probability 1 − δ",
    "with probability 1 - δ": "with probability 1 − δ",
}


def checked(label: str, value: str) -> str:
    """Check a label's value, and return its standard spelling."""
    value = _TYPED.get(value, value)
    if value not in LABELS[label]:
        raise InputError(unknown(label, value, LABELS[label]))
    return value
