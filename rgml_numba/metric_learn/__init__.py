"""metric-learn 0.7's public classes, under their own names and arguments, fitted by this library's methods.

Replace `import metric_learn` with `from rgml_numba import metric_learn`. It needs the `sklearn` extra.
"""

from rgml_numba.core.errors import needs_extra
from rgml_numba.core.storable import tag_exports

with needs_extra("sklearn"):
    from rgml_numba.metric_learn.constraints import Constraints
    from rgml_numba.metric_learn.covariance import Covariance
    from rgml_numba.metric_learn.itml import ITML, ITML_Supervised
    from rgml_numba.metric_learn.lfda import LFDA
    from rgml_numba.metric_learn.lmnn import LMNN
    from rgml_numba.metric_learn.lsml import LSML, LSML_Supervised
    from rgml_numba.metric_learn.mlkr import MLKR
    from rgml_numba.metric_learn.mmc import MMC, MMC_Supervised
    from rgml_numba.metric_learn.nca import NCA
    from rgml_numba.metric_learn.rca import RCA, RCA_Supervised
    from rgml_numba.metric_learn.scml import SCML, SCML_Supervised
    from rgml_numba.metric_learn.sdml import SDML, SDML_Supervised

__version__ = "0.7.0"
"""The release of metric-learn whose interface this is."""

__all__ = [
    "ITML",
    "LFDA",
    "LMNN",
    "LSML",
    "MLKR",
    "MMC",
    "NCA",
    "RCA",
    "SCML",
    "SDML",
    "Constraints",
    "Covariance",
    "ITML_Supervised",
    "LSML_Supervised",
    "MMC_Supervised",
    "RCA_Supervised",
    "SCML_Supervised",
    "SDML_Supervised",
]
tag_exports(__name__)
tag_exports(__name__)
