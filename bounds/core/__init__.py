"""What a Bound is: its parts, and how it is evaluated, inverted and shown.

Names load on first use, so that the errors and labels can be imported without sympy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
