"""Measurement: train the models that the theorems describe, fit exponents, and draw both together.

Names load on first use, so that fitting and redrawing never wait for torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "PaperTransformer": "experiments.retrieval.attention_models",
    "BlockCheck": "blocks",
    "HeadRanks": "heads.ranks",
    "LearningCurve": "estimation.curves",
    "PredictedCurve": "estimation.curves",
    "check_block": "blocks",
    "head_ranks": "heads.ranks",
    "predict_curve": "estimation.curves",
    "QSTR": "experiments.retrieval.task",
    "audit": "audits",
    "certify": "certificates",
    "certify_held_out": "certificates",
    "draw": "experiments",
    "estimate_alpha": "estimation",
    "fit": "fitting",
    "forecast": "fitting",
    "hand_built_transformer": "experiments.retrieval.construction",
    "kernel_spectrum": "fitting.spectra.kernel",
    "learning_curve": "estimation.curves",
    "load": "store",
    "overlay": "figures.overlay",
    "pick_to_learn": "certificates",
    "plot_comparison": "figures.comparison",
    "plot_fit": "figures.fit_plot",
    "predict_risk": "estimation.fisher",
    "read_table": "store.readers",
    "rearranged_spectra": "fitting.spectra.rearranged",
    "report": "experiments",
    "run": "experiments",
    "samples_to_threshold": "experiments.retrieval.threshold",
    "sweep": "sweeps",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'empirical' has no attribute {name!r}")
    return getattr(import_module(f"empirical.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
