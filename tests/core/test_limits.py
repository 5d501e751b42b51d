"""The memory limits of control groups, and refusals that come before the work."""

import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.core import limits

V1 = "40 36 0:36 {} /sys/fs/cgroup/memory rw,relatime shared:9 - cgroup cgroup rw,memory\n"
V2 = "46 36 0:42 {} /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate\n"
OTHER = "37 36 0:33 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "least"),
    [
        (
            "0::/slurm/job/task\n",
            V2.format("/"),
            {"slurm": 900, "slurm/job": 500, "slurm/job/task": "max", "other": 1},
            500,
        ),
        ("0::/slurm/job\n", V2.format("/"), {"slurm": 300, "slurm/job": 500}, 300),
        ("0::/\n", V2.format("/"), {"": 700}, 700),
        ("0::/docker/a/b\n", V2.format("/docker/a"), {"": 700, "b": 600}, 600),
        (
            "4:memory:/job/task\n1:cpu:/other\n0::/\n",
            V1.format("/"),
            {"": 2**63 - 4096, "job": 400, "other": 1},
            400,
        ),
        ("4:memory:/docker/a\n", V1.format("/docker/a"), {"": 800}, 800),
        ("0::/job\n", V2.format("/"), {"job": "max"}, None),
        ("", "", {}, None),
    ],
)
def test_the_least_limit_of_a_group_and_its_ancestors_holds(tmp_path, groups, mounts, files, least):
    folder, name = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    texts = {f"sys/fs/cgroup/{folder}/{group}/{name}": f"{limit}\n" for group, limit in files.items()}
    for path, text in (texts | {"proc/self/cgroup": groups, "proc/self/mountinfo": OTHER + mounts}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(text.encode())
    assert min(limits.cgroup_limits(tmp_path), default=None) == least


def test_a_system_without_control_groups_has_no_such_limit(tmp_path):
    assert list(limits.cgroup_limits(tmp_path)) == []


@pytest.mark.posix
def test_only_large_work_asks_the_system(monkeypatch):
    monkeypatch.setattr(limits, "cgroup_limits", lambda root: [1000])
    limits.require_memory(1e6, "a small fit", "")
    with pytest.raises(ValueError, match="past the limit"):
        limits.require_memory(1e8, "a large fit", "")


@pytest.mark.parametrize(
    ("first_work", "call"),
    [
        ("auditing.judging.duplicates_and_outliers", lambda X, y: rg.audit(rg.NoiseAware(), X, y)),
        ("classifier.fitting.merge_copies", lambda X, y: rg.fit(rg.NoiseAware(), X, y)),
        ("methods.shared.class_rows.find_wild_rows", lambda X, y: rg.fit(rg.Auto(), X, y)),
        ("methods.shared.class_rows.find_wild_rows", lambda X, y: rg.fit(rg.LocalRGML(), X, y)),
        ("metric_learn._fitting.first_map", lambda X, y: rg.metric_learn.NCA().fit(X, y)),
    ],
)
def test_too_many_features_are_refused_before_any_work(monkeypatch, first_work, call):
    monkeypatch.setattr(f"rgml_numba.{first_work}", None)
    with pytest.raises(ValueError, match="4,097 features are past the limit"):
        call(np.random.default_rng(0).normal(size=(30, 4097)), np.arange(30) % 2)
