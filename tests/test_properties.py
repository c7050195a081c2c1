"""What must hold for any rotation, box, split or score. conftest.py seeds Hypothesis."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from hpe_jax.datasets.catalog import DATASETS
from hpe_jax.datasets.faces import Faces
from hpe_jax.datasets.protocols import for_validation, make_folds
from hpe_jax.evaluation.metrics import Scored, confusion_tables, pool, summarise
from hpe_jax.geometry.angles import MIRROR_SIGNS
from hpe_jax.geometry.boxes import cut_patch, from_patch, square, to_patch, touches
from hpe_jax.geometry.crop import Crop, sample
from hpe_jax.geometry.rotations import MIRROR, geodesic, reorder, to_angles, to_matrix, wrap
from hpe_jax.training.batching import batch_rows

orders = st.sampled_from(["xyz", "yxz"])
degrees = st.floats(-180, 180) | st.sampled_from([-180.0, -90.0, 90.0, 180.0])
poses = arrays(float, 3, elements=degrees, fill=st.nothing())
boxes = st.tuples(st.floats(-200, 700), st.floats(-200, 500), st.floats(8, 900), st.floats(8, 900))


@given(poses, orders)
def test_a_matrix_is_scipys(angles, order):
    turns = -angles[[1, 0, 2] if order == "xyz" else [0, 1, 2]]
    expected = Rotation.from_euler(order.upper(), turns, degrees=True).as_matrix()
    assert to_matrix(angles, order) == pytest.approx(expected, abs=1e-9)


@given(poses, orders, orders)
def test_a_rotation_survives_any_order(angles, order, other):
    matrix = to_matrix(angles, order)
    assert to_matrix(to_angles(matrix, other), other) == pytest.approx(matrix, abs=1e-7)
    assert to_matrix(reorder(angles, order, other), other) == pytest.approx(matrix, abs=1e-7)


@given(st.floats(-89, 89), st.floats(-60, 60), st.floats(-60, 60), orders)
def test_an_upright_head_gets_its_own_angles_back(yaw, pitch, roll, order):
    angles = np.array([yaw, pitch, roll])
    assert to_angles(to_matrix(angles, order), order) == pytest.approx(angles, abs=1e-6)


@given(poses, orders)
def test_mirrored_angles_are_the_mirrored_rotation(angles, order):
    flip = np.diag([-1, 1, 1])
    expected = flip @ to_matrix(angles, order) @ flip
    assert to_matrix(angles * MIRROR_SIGNS, order) == pytest.approx(expected, abs=1e-9)
    assert to_matrix(angles, order) * MIRROR == pytest.approx(expected, abs=1e-9)


@given(poses, poses)
def test_the_geodesic_is_the_shortest_turn(one, other):
    a, b = to_matrix(one, "xyz"), to_matrix(other, "yxz")
    expected = np.degrees(Rotation.from_matrix(a.T @ b).magnitude())
    assert geodesic(a, b) == pytest.approx(expected, abs=1e-4)


# Each pixel's colour gives its place, at three pixels a level.
RAMP = np.dstack([*(np.indices((540, 720))[::-1] // 3), np.zeros((540, 720))]).astype(np.uint8)


@given(boxes)
def test_a_patch_shows_what_its_box_says(box):
    assume(touches(np.array([box]), RAMP)[0])
    patch, used = cut_patch(RAMP, box)
    pixel = used[2] / 64  # of the patch, in the image's
    assert used == pytest.approx(square(box), abs=max(pixel / 4, 1))
    cells = np.array([[column, row, 1, 1] for row in (9, 64, 120) for column in (5, 63, 100)])
    shown = from_patch(cells, np.array([used]))
    centres = shown[:, :2] + shown[:, 2:] / 2
    assert to_patch(centres, used) == pytest.approx(cells[:, :2] + 0.5)
    colours = patch[cells[:, 1], cells[:, 0], :2]
    assert 3.0 * colours + 1.5 == pytest.approx(centres.clip(0, (720, 540)), abs=4 + pixel / 4)


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.5, 1.0, 1.15, 1.6, 2.0]))
def test_training_and_use_crop_alike_and_mirror_alike(seed, margin):
    patch = jnp.asarray(np.random.default_rng(seed).integers(0, 256, (1, 128, 128, 1), np.uint8))
    crop, still = Crop("box", margin, "grey", 1.0), np.float32([np.eye(2, 3)])
    plain = np.asarray(sample(patch, crop))
    np.testing.assert_allclose(sample(patch, crop, still), plain, atol=0.02)
    np.testing.assert_allclose(
        sample(patch, crop, still * (-1, 1, 1)), plain[:, :, ::-1], atol=0.02
    )


@given(
    st.lists(st.text("abé1 ", min_size=1, max_size=2), min_size=8, max_size=40),
    st.sampled_from(["holdout", "kfold", "subjects"]),
    st.sampled_from(["prima", "csv"]),
    st.randoms(use_true_random=False),
)
def test_a_split_keeps_groups_whole_whatever_the_order_of_rows(groups, protocol, dataset, random):
    assume(len(set(groups)) >= 4)

    def tested(groups):
        blank = Faces(DATASETS[dataset], *[None] * (len(Faces._fields) - 1))
        faces = blank._replace(name=np.arange(len(groups)), group=np.array(groups))
        for fold in make_folds(faces, protocol, fold_count=3):
            inner = for_validation(faces, fold)
            parts = inner.train, inner.test, fold.test
            assert sorted(np.concatenate(parts)) == list(range(len(groups)))
            assert min(map(len, parts)) > 0
            assert sum(len(set(faces.group[part])) for part in parts) == len(set(groups))
            yield sorted(set(faces.group[fold.test]))

    folds = list(tested(groups))
    assert folds == list(tested(random.sample(groups, len(groups))))
    assert protocol == "holdout" or sorted(np.concatenate(folds)) == sorted(set(groups))


@given(st.integers(1, 30), st.integers(1, 40), st.integers(1, 9), st.integers(0, 99))
def test_batches_use_each_face_equally_and_resume_anywhere(faces, size, step, seed):
    rows = np.arange(faces) * 2
    whole = batch_rows(rows, seed, size, 0, 10)
    assert np.ptp(np.bincount(whole.ravel() // 2, minlength=faces)) <= 1
    assert (batch_rows(rows, seed, size, step, 10 - step) == whole[step:]).all()


def scored(labels, angles):
    return Scored(labels, angles, np.full(labels.shape, -1), np.full(len(labels), np.nan))


def scores(each):
    return summarise(each, DATASETS["csv"], (-15, 15))


tables = arrays(float, (6, 3), elements=degrees, fill=st.nothing())


@given(tables, tables, st.integers(1, 5))
def test_scores_pool_by_count_and_ignore_mirroring_and_whole_turns(labels, angles, cut):
    whole = scores(scored(labels, angles))
    parts = [scored(labels[rows], angles[rows]) for rows in (slice(cut, None), slice(cut))]
    assert scores(pool(parts))["mae"] == pytest.approx(whole["mae"])
    mean = sum(scores(part)["mae"]["yaw"] * len(part.labels) for part in parts) / 6
    assert mean == pytest.approx(whole["mae"]["yaw"])
    mirrored = scores(scored(labels * MIRROR_SIGNS, angles * MIRROR_SIGNS + 360))
    assert mirrored["mae"] == pytest.approx(whole["mae"], abs=1e-6)
    assert mirrored["geodesic"] == pytest.approx(whole["geodesic"], abs=1e-4)
    assert all(0 <= whole["mae"][a] <= whole["rmse"][a] + 1e-9 <= 180.001 for a in whole["mae"])


@given(tables, tables, arrays(bool, 6))
def test_a_missing_label_counts_in_no_score(labels, angles, missing):
    assume(not missing.all())
    gaps = scored(np.where(missing[:, None] & [True, False, False], np.nan, labels), angles)
    errors = np.abs(wrap(angles - labels))
    expected = errors[~missing, 0].mean(), *errors[:, 1:].mean(axis=0)
    assert tuple(scores(gaps)["mae"].values()) == pytest.approx(expected)
    counts = np.array(confusion_tables(gaps, DATASETS["csv"], (-15, 15))["yaw"]["counts"])
    assert counts.sum() == (~missing).sum()
    assert 100 * counts.trace() / counts.sum() == pytest.approx(scores(gaps)["accuracy"]["yaw"])
