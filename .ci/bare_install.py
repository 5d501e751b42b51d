"""What must hold where only the required dependencies are installed."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import rgml_numba as rg

package = Path(rg.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists()
assert (package / "report" / "static" / "audit.html").exists()
assert all(getattr(rg, name) for name in rg.__all__)

y = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 4)) + 4 * y[:, None]
assert rg.fit(rg.RGML(), X, y).solution.converged
assert np.mean(rg.predict(rg.fit(rg.NoiseAware(), X, y), X) == y) > 0.95
assert "lightgbm" not in sys.modules

X = np.random.default_rng(0).normal(size=(3000, 2))
y = np.digitize(X[:, 0], [0, 0.1]) % 2 ^ (X[:, 1] > 1)
assert np.mean(rg.predict(rg.fit(rg.NoiseAware(), X, y), X) == y) > 0.95
assert "lightgbm" in sys.modules

command = subprocess.run([Path(sys.executable).with_name("rgml"), "--help"], capture_output=True, text=True)
assert command.returncode == 2
assert command.stderr.count("\n") == 1
assert "[cli]" in command.stderr
print("the bare install works")
