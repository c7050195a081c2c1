"""Rotation networks: their outputs, their augmentation and their loss."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hpe_jax.geometry.crop import GRID
from hpe_jax.geometry.landmarks import SKETCH
from hpe_jax.geometry.rotations import to_matrix
from hpe_jax.models.pose import POSE_OUTPUTS, Pose, decode_pose, mirror_raw
from hpe_jax.training.augment import Block, augment, draw
from hpe_jax.training.losses import pose_loss
from hpe_jax.training.recipes import make_recipe
from hpe_jax.training.step import model_spec

ANGLES, COUNT = np.float32([35, -20, 15]), 32
PLAIN = dict.fromkeys(("gamma", "shading", "cutout", "blur", "darkness", "noise", "faceless"), 0.0)


def augmented(patch, photo=((-1, -1), (1, 1)), angles=ANGLES, **changes):
    recipe, key = make_recipe("wild", **PLAIN | changes), jax.random.key(0)
    points = (SKETCH @ to_matrix(ANGLES, "xyz").T)[:, :2] * (1, -1)
    block = Block(
        *(jnp.stack([jnp.asarray(each)] * COUNT) for each in (patch, angles, photo, points))
    )
    spec = model_spec(recipe, "xyz")
    return recipe, *jax.jit(lambda: augment(recipe, spec, key, draw(key, COUNT), block))()


def test_any_outputs_are_a_rotation():
    raw = np.random.default_rng(0).normal(size=(50, POSE_OUTPUTS)).astype(np.float32)
    rotations = decode_pose(raw).rotation
    np.testing.assert_allclose(rotations @ rotations.mT, np.tile(np.eye(3), (50, 1, 1)), atol=1e-4)
    np.testing.assert_allclose(np.linalg.det(rotations), 1, atol=1e-4)
    np.testing.assert_allclose(decode_pose(0 * raw).rotation[0], np.eye(3), atol=1e-6)


def posed(angles):
    rotation = to_matrix(angles[None], "xyz")
    points = (SKETCH @ rotation.mT)[..., :2] * (1, -1)
    return Pose(rotation, points[:, 14] @ np.eye(2, 3), np.zeros(1), points)


def raw_of(pose):
    axes = (pose.rotation - np.eye(3)).mT[:, :2].reshape(1, 6)
    radius = pose.log_radius[None] - np.log(20)
    return np.hstack([axes, 4 * pose.box, radius, 4 * pose.landmarks.reshape(1, -1)])


def test_a_mirrored_pose_is_that_of_the_mirrored_head():
    for ours, expected in zip(
        decode_pose(mirror_raw(raw_of(posed(ANGLES)))), posed(ANGLES * (-1, 1, -1)), strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("tilt", [0.0, 20.0])
def test_pixels_landmarks_box_and_rotation_move_together(tilt):
    patch, nose = np.zeros((128, 128, 1), np.uint8), 64 + 64 * posed(ANGLES).landmarks[0, 14]
    patch[round(nose[1]) - 2 : round(nose[1]) + 2, round(nose[0]) - 2 : round(nose[0]) + 2] = 255
    recipe, images, targets = augmented(patch, backgrounds=False, tilt=tilt)
    light = np.asarray(images[..., 0] - images.min())
    spot = np.stack([light.sum(axis) @ GRID for axis in (1, 2)], -1) / light.sum((1, 2))[:, None]
    # A tilt moves the nose's tip by up to 0.17. The bend is smooth, so it falls a little short.
    np.testing.assert_allclose(spot, targets.landmarks[:, 14], atol=0.04 if tilt else 0.015)
    assert targets.turn[:, 0, 0].min() < 0.85 and (targets.turn[:, 2, 2].min() < 0.97) == (tilt > 0)
    assert 0 < (targets.angles[:, 0] < 0).sum() < COUNT

    # The rotation that the landmarks show is the one that costs nothing.
    shown = targets.turn @ to_matrix(targets.angles, "xyz")
    points = (SKETCH @ shown.mT)[..., :2] * np.float32([1, -1]) * jnp.exp(targets.box[:, None, 2:])
    np.testing.assert_allclose(points + targets.box[:, None, :2], targets.landmarks, atol=1e-4)
    right = Pose(shown, targets.box, np.log(np.full(COUNT, 0.04)), targets.landmarks)
    unturned = right._replace(rotation=to_matrix(targets.angles, "xyz"))
    assert pose_loss(recipe, right, targets, "xyz") < 0.01
    assert pose_loss(recipe, unturned, targets, "xyz") > 0.2


def test_padding_is_replaced_and_the_photo_is_kept():
    patch = np.full((128, 128, 1), 200, np.uint8)
    still = {"zoom": 0.0, "shift": 0.0, "turn": 0.0, "mirror": False}
    _, images, _ = augmented(patch, ((-1, -1), (0.3, 1)), **still)
    np.testing.assert_allclose(images[:, :, :40], (200 - 127) / 128, atol=1e-5)
    assert np.std(images[:, 32, 60]) > 0.1


@pytest.mark.parametrize(("roll", "costs"), [(15.0, True), (np.nan, False)])
def test_a_missing_angle_is_free(roll, costs):
    patch = np.zeros((128, 128, 1), np.uint8)
    recipe, _, targets = augmented(
        patch, angles=np.float32([35, -20, roll]), mirror=False, turn=0.0
    )
    rotation = to_matrix(jnp.tile(jnp.array([35.0, -20, 60]), (COUNT, 1)), "yxz")
    pose = Pose(rotation, targets.box, jnp.zeros(COUNT), targets.landmarks)
    loss, gradients = jax.value_and_grad(pose_loss, 1)(recipe, pose, targets, "yxz")
    assert (loss > 0.5) == costs and all(np.isfinite(part).all() for part in gradients)


def test_consistency_costs_only_where_two_views_of_a_face_disagree():
    recipe, _, targets = augmented(np.zeros((128, 128, 1), np.uint8), consistency=1.0)
    free = dataclasses.replace(recipe, consistency=0.0)

    def extra(yaws):
        yaws = jnp.where(targets.mirrored, -yaws, yaws)[:, None] * np.float32([1, 0, 0])
        rotation = targets.turn @ to_matrix(targets.angles + yaws, "xyz")
        pose = Pose(rotation, targets.box, jnp.zeros(COUNT), targets.landmarks)
        return pose_loss(recipe, pose, targets, "xyz") - pose_loss(free, pose, targets, "xyz")

    assert extra(np.full(COUNT, 10)) < 0.002
    assert extra(np.resize([10, -10], COUNT)) == pytest.approx(np.radians(20), rel=0.02)
