"""Functions of symmetric or Hermitian matrices, or of stacks of them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
