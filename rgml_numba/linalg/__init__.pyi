from .functions import cholesky as cholesky
from .functions import eigh as eigh
from .functions import expm as expm
from .functions import invsqrtm as invsqrtm
from .functions import logdet as logdet
from .functions import logm as logm
from .functions import powm as powm
from .functions import sqrtm as sqrtm
