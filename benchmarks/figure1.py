"""The paper's Figure 1, for both solvers: cost and gradient norm by iteration on Wine.

python -m benchmarks.figure1 [FILE]
"""

import sys
from pathlib import Path

from rgml_numba.cli.commands.reproduce import draw_figure

if __name__ == "__main__":
    draw_figure(Path(sys.argv[1] if len(sys.argv) > 1 else "figure1.png"))
