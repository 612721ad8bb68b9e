"""One training loop for every experiment. It loads on first use, so that `texts` needs no torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
