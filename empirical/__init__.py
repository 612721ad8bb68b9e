"""Measurement: train the models that the theorems describe, fit exponents, and draw both together.

Names load on first use, so that fitting and redrawing never wait for torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "PaperTransformer": "models.qstr_attention",
    "QSTR": "tasks.qstr",
    "audit": "audits",
    "certify": "certificates",
    "estimate_alpha": "estimation",
    "fit": "fitting",
    "hand_built_transformer": "models.qstr_construction",
    "kernel_spectrum": "fitting.kernel",
    "load": "store",
    "overlay": "figures.overlay",
    "plot_comparison": "figures.comparison",
    "plot_fit": "figures.fit_plot",
    "read_table": "store.readers",
    "rearranged_spectra": "fitting.rearranged",
    "report": "experiments",
    "run": "experiments",
    "samples_to_threshold": "training.threshold",
    "sweep": "sweeps",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'empirical' has no attribute {name!r}")
    return getattr(import_module(f"empirical.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
