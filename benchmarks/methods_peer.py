"""Fits with metric-learn, in its own environment: one JSON request per line in, one JSON reply per line out."""

import json
import sys

import metric_learn
import numpy as np

for line in sys.stdin:
    request = json.loads(line)
    model = getattr(metric_learn, request["name"])(**request["options"])
    model.fit(*map(np.array, request["data"]))
    bounds = getattr(model, "bounds_", np.empty(0))
    print(json.dumps({"components": model.components_.tolist(), "bounds": bounds.tolist()}), flush=True)
