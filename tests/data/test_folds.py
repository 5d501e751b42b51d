import numpy as np
import pytest

from rgml_numba.data.sampling.folds import assign_folds, fold_groups

CODES = np.random.default_rng(0).choice(4, 203, p=[0.6, 0.3, 0.07, 0.03])


def dealt(groups=None):
    return assign_folds(CODES, 5, np.random.default_rng(1), groups)


def test_every_class_is_spread_evenly():
    folds = dealt()
    for rows in (slice(None), *(code == CODES for code in range(4))):
        assert np.ptp(np.bincount(folds[rows], minlength=5)) <= 1


def test_groups_of_one_row_change_nothing():
    assert np.array_equal(dealt(np.arange(len(CODES))[::-1]), dealt())


@pytest.mark.parametrize("count", [3, 60])
def test_a_group_stays_whole(count):
    groups = np.random.default_rng(2).integers(count, size=len(CODES))
    folds = dealt(groups)
    assert all(np.ptp(folds[groups == group]) == 0 for group in set(groups))
    assert len(set(folds)) == min(count, 5)
    assert np.ptp(np.bincount(folds)) <= np.bincount(groups).max()


def test_copies_join_their_groups_unless_they_are_a_common_value():
    copies, groups = np.r_[0, 1, 1, 2, np.full(20, 3)], np.r_[0, 0, 1, 2, 3:23]
    joined, alone = fold_groups(copies, groups), fold_groups(copies)
    assert (len(set(joined[:3])), len(set(joined))) == (1, 22)
    assert (alone[1] == alone[2], len(set(alone))) == (True, 23)
