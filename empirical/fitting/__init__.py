"""Tables in, exponents and forecasts out."""

from empirical.fitting.fit_table import fit
from empirical.fitting.forecast_table import Forecast, forecast
from empirical.fitting.groups import ByGroup
from empirical.fitting.result import Fit
from empirical.fitting.spectra.kernel import KernelSpectrum

__all__ = ["ByGroup", "Fit", "Forecast", "KernelSpectrum", "fit", "forecast"]
