"""Fits with metric-learn, in its own environment: one JSON request per line in, one JSON reply per line out."""

import json
import statistics
import sys
import time

import metric_learn
import numpy as np

for line in sys.stdin:
    request, times = json.loads(line), []
    while sum(times) < request["seconds"]:
        model, data = (
            getattr(metric_learn, request["name"])(**request["options"]),
            [*map(np.array, request["data"])],
        )
        start = time.process_time()
        model.fit(*data)
        times.append(time.process_time() - start)
    reply = {"components": model.components_.real.tolist(), "seconds": statistics.median(times)}
    print(json.dumps(reply), flush=True)
