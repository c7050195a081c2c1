import jax.numpy as jnp
import numpy as np
import pytest

from hpe_jax.geometry.boxes import central_square, cut_patch, square, to_patch
from hpe_jax.geometry.crop import Crop, convert_colour, normalise, sample
from hpe_jax.geometry.directions import DIRECTIONS, classify, direction
from hpe_jax.geometry.rotations import geodesic, reorder, to_angles, to_matrix

ORDERS = ["xyz", "yxz"]
NOSE, CROWN = np.array([0, 0, 1]), np.array([0, 1, 0])


@pytest.mark.parametrize("order", ORDERS)
def test_signs(order):
    yawed, pitched, rolled = to_matrix(90 * np.eye(3), order)
    assert yawed @ NOSE == pytest.approx([-1, 0, 0])  # to the image's left
    assert pitched @ NOSE == pytest.approx([0, 1, 0])  # up
    assert rolled @ CROWN == pytest.approx([1, 0, 0])  # clockwise


def test_orders_differ_at_profile():
    angles = np.array([90.0, 30, 0])
    assert to_matrix(angles, "xyz") @ NOSE == pytest.approx([-1, 0, 0])
    assert to_matrix(angles, "yxz") @ NOSE == pytest.approx([-(0.75**0.5), 0.5, 0])


@pytest.mark.parametrize("order", ORDERS)
def test_the_upright_solution_lets_yaw_pass_90(order):
    angles = np.array([[110.0, 10, -20], [-135, -30, 5], [20, 40, 60], [51, -88, -97]])
    assert to_angles(to_matrix(angles, order), order) == pytest.approx(angles)
    assert to_angles(to_matrix(jnp.array(angles), order), order) == pytest.approx(angles, abs=1e-3)


def test_reorder_keeps_the_rotation_and_the_gaps():
    angles = np.array([[60.0, 30, 10], [40, 20, np.nan]])
    converted = reorder(angles, "yxz", "xyz")
    assert to_matrix(converted[0], "xyz") == pytest.approx(to_matrix(angles[0], "yxz"))
    assert np.isnan(converted[1]).tolist() == [False, False, True]


def test_geodesic():
    first, second = (to_matrix(np.array([[yaw, 0.0, 0]]), "xyz") for yaw in (170, -160))
    assert geodesic(first, second) == pytest.approx([30])


def test_nine_classes_include_their_edges_in_the_centre():
    assert classify(np.array([30, 15, 0, -15, -30]), (-15, 15)).tolist() == [0, 1, 1, 1, 2]
    assert classify(np.array([15, 0, -15]), (0, 0)).tolist() == [0, 1, 2]
    assert DIRECTIONS[direction(classify(np.array([45, -30, 0]), (-15, 15)))] == "LD"


def test_squares():
    assert square((10, 20, 40, 20)) == (10, 10, 40, 40)
    assert central_square(np.zeros((288, 384, 3))) == (48, 0, 288, 288)


def test_the_papers_crop_is_the_area_resized_square_in_bgr_less_127():
    image = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    crop = Crop("box", 1.0, "bgr", 1.0)
    patch, _ = cut_patch(image, (120, 100, 88, 128))
    ours = normalise(sample(jnp.asarray(convert_colour(patch[None], crop)), crop), crop)
    expected = image[100:228, 100:228, ::-1].reshape(64, 2, 64, 2, 3).mean((1, 3)) - 127
    assert np.abs(ours[0] - expected).max() <= 0.5


@pytest.mark.parametrize("box", [(50, 60, 80, 70), (-20, -10, 131, 140), (70.3, 80.6, 24, 24)])
def test_a_point_lands_where_to_patch_says(box):
    image = np.zeros((150, 200, 3), np.uint8)
    image[88:96, 78:86] = 255
    patch, used = cut_patch(image, box)
    weights = patch[..., 0] / patch[..., 0].sum()
    found = [weights.sum(axis) @ (np.arange(128) + 0.5) for axis in (0, 1)]
    assert found == pytest.approx(to_patch(np.array([82, 92]), used), abs=0.1)


def test_sampling_follows_margin_and_warp():
    ramp = jnp.broadcast_to(jnp.arange(128, dtype=jnp.uint8)[:, None], (1, 128, 128, 1))
    wide, tight = Crop("box", 2.0, "grey", 1.0), Crop("box", 1.0, "grey", 1.0)
    assert np.allclose(sample(ramp, wide)[0, 5, :, 0], np.arange(64) * 2 + 0.5)
    mirrored_and_shifted = jnp.array([[[-1, 0, 0.25], [0, 1, 0]]])
    assert np.allclose(sample(ramp, tight, mirrored_and_shifted)[0, 5, :, 0], 111 - np.arange(64))
