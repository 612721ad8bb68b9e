"""Tables in, exponents and forecasts out."""

from empirical.fitting.fit_table import fit
from empirical.fitting.forecast_table import Forecast, forecast
from empirical.fitting.result import Fit
from empirical.fitting.spectra.kernel import KernelSpectrum

__all__ = ["Fit", "Forecast", "KernelSpectrum", "fit", "forecast"]
