"""Measurement: train the models that the theorems describe, fit exponents, and draw both together.

Names load on first use, so that fitting and redrawing never wait for torch. `__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
