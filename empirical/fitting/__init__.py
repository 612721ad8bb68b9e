"""Tables in, exponents out."""

from empirical.fitting.api import fit
from empirical.fitting.kernel import KernelSpectrum
from empirical.fitting.result import Fit

__all__ = ["Fit", "KernelSpectrum", "fit"]
