"""An audit as one self-contained HTML page."""

from rgml_numba.core.errors import needs_extra

with needs_extra("cli"):
    from rgml_numba.report.page import write_report

__all__ = ["write_report"]
