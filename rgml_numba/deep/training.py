"""Training the network with pytorch-metric-learning's losses. The only module that imports PyTorch."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rgml_numba.core.errors import needs_extra
from rgml_numba.core.progress import Progress, counted
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.subsets import means_by_code
from rgml_numba.deep.model import DeepHead
from rgml_numba.deep.network import forward, initial_weights

with needs_extra("deep"):
    import torch
    from pytorch_metric_learning import distances, losses, miners

_GROUP = 4  # rows of one class that enter a batch together
_TRIPLET_MARGIN = 0.2


def train(
    method: DeepHead, inputs: Floats, codes: Ints, weights: Floats, rng: np.random.Generator, progress: Progress
) -> tuple[list[Floats], Floats]:
    """The network's weights and each epoch's mean loss. `codes` take every value from 0 to their largest."""
    steps = math.ceil(len(inputs) / method.batch_size)
    batches = _batches(codes, weights, method.batch_size, rng)
    with torch.inference_mode(False), torch.enable_grad():
        features, labels = torch.tensor(inputs, dtype=torch.float32), torch.tensor(codes)
        network = [_parameter(array) for array in initial_weights(inputs.shape[1], method.n_hidden, rng)]
        loss, miner = _objective(method.loss, inputs, codes, weights)
        optimizer = torch.optim.Adam([*network, *loss.parameters()], method.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, method.epochs * steps)
        values = np.empty((method.epochs, steps))
        for step, batch in zip(counted(range(values.size), progress), batches, strict=False):
            embeddings = forward(features[batch], *network)
            if miner is None:
                value = loss(embeddings, labels[batch])
            else:
                # In single precision, threads add up the triplets' gradients in an order that varies.
                value = loss(embeddings.double(), labels[batch], miner(embeddings, labels[batch]))
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            schedule.step()
            values.flat[step] = value.item()
    trained = [parameter.detach().double().numpy() for parameter in network]
    if not all(np.isfinite(array).all() for array in (values, *trained)):
        raise ValueError(f"training diverged: learning_rate={method.learning_rate:g} is too large")
    return trained, values.mean(axis=1)


def _batches(codes: Ints, weights: Floats, size: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Groups of rows of one class, with classes and rows drawn by weight.

    pytorch-metric-learning's samplers have no weights, and draw from NumPy's global state.
    """
    order = np.argsort(codes, kind="stable")
    totals = np.bincount(codes, weights)
    # Class k's rows share the interval from k to k + 1.
    edges = np.cumsum((weights / totals[codes])[order])[:-1]
    while True:
        classes = rng.choice(len(totals), (size // _GROUP, 1), p=totals / totals.sum())
        yield np.unique(order[np.searchsorted(edges, classes + rng.random((len(classes), _GROUP)))])


def _objective(name: str, inputs: Floats, codes: Ints, weights: Floats) -> tuple[Any, Any]:
    """The loss, and its miner or None."""
    if name == "contrastive":
        return losses.ContrastiveLoss(), None
    if name == "triplet":
        return losses.TripletMarginLoss(_TRIPLET_MARGIN), miners.TripletMarginMiner(_TRIPLET_MARGIN, "semihard")
    # Proxies start at the class means, in place of draws from PyTorch's global generator.
    means = means_by_code(inputs, codes, weights)
    if name == "proxy":
        loss = losses.ProxyAnchorLoss(*means.shape, weight_init_func=torch.nn.init.zeros_)
        loss.proxies = _parameter(means)
    else:
        loss = losses.ArcFaceLoss(*means.shape, weight_init_func=torch.nn.init.zeros_, distance=_Cosine())
        loss.W = _parameter(means.T)
    return loss, None


class _Cosine(distances.CosineSimilarity):  # type: ignore[misc]
    """Kept inside (−1, 1): the angle has no derivative where a class's only row lies on its proxy."""

    def compute_mat(self, query_emb: Any, ref_emb: Any) -> Any:
        return super().compute_mat(query_emb, ref_emb) * (1 - 1e-5)


def _parameter(array: Floats) -> Any:
    return torch.nn.Parameter(torch.tensor(np.ascontiguousarray(array), dtype=torch.float32))
