"""RGML's 24 cells of the paper's Table I, at 200 splits. Exits with 1 unless each is within 1.0 point.

python -m benchmarks.table1
"""

import sys

from benchmarks.data import DATA_DIR
from rgml_numba.cli.commands.reproduce import measure_table, show_cells

if __name__ == "__main__":
    cells = measure_table(DATA_DIR, datasets=(), methods=("rgml-gaussian", "rgml-tyler"), splits=200)
    show_cells(cells)
    print(f"Largest difference: {max(abs(100 * cell.score.mean - cell.paper) for cell in cells):.2f} points")
    sys.exit(0 if all(cell.agrees for cell in cells) else 1)
