"""A ray tracer for heads: ellipsoids, with hair, eyes, brows and lips painted on in 3D.

The head's frame has x to the image's right, y up and z along the nose. The skull is about two units
tall, and the camera is orthographic. The neck and shoulders turn only a little with the head.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.compiling import OPTIONS
from hpe_jax.geometry.boxes import PATCH_SIDE
from hpe_jax.geometry.rotations import Array, to_matrix

# Centre and radii of each part. The last two belong to the body.
_PARTS = {
    "skull": ((0, 0.22, -0.1), (0.72, 0.82, 0.92)),
    "face": ((0, -0.25, 0.2), (0.6, 0.8, 0.62)),
    "chin": ((0, -0.8, 0.46), (0.28, 0.25, 0.28)),
    "bridge": ((0, -0.12, 0.78), (0.08, 0.27, 0.16)),
    "tip": ((0, -0.27, 0.86), (0.13, 0.1, 0.16)),
    "left ear": ((-0.7, -0.05, -0.08), (0.08, 0.22, 0.14)),
    "right ear": ((0.7, -0.05, -0.08), (0.08, 0.22, 0.14)),
    "neck": ((0, -1.0, -0.2), (0.42, 0.95, 0.42)),
    "shoulders": ((0, -2.1, -0.25), (1.7, 0.8, 0.7)),
}
_NECK, _SHOULDERS = len(_PARTS) - 2, len(_PARTS) - 1
_FACE_CENTRE, _FACE_SIDE = np.array([0, -0.3, 0.5]), 1.45  # the box, from brows to chin


class Head(NamedTuple):
    centres: np.ndarray  # [parts, 3]
    radii: np.ndarray
    skin: np.ndarray  # colours are RGB in 0..1
    hair: np.ndarray
    iris: np.ndarray
    shirt: np.ndarray
    hairline: np.ndarray  # its height at the forehead and at the nape
    eyes: np.ndarray  # distance from the middle, height, size
    mouth: np.ndarray  # height, half width, smile
    brow: np.ndarray  # thickness
    beard: np.ndarray  # opacity
    glasses: np.ndarray


class Scene(NamedTuple):
    turn: np.ndarray  # the head's rotation matrix
    body_turn: np.ndarray
    window: np.ndarray  # x and y of the picture's centre, and its side
    light: np.ndarray  # unit direction
    ambient: np.ndarray
    tint: np.ndarray
    wall: np.ndarray  # [3, 3]: the background's colours
    waves: np.ndarray  # [2, 3]: frequencies and phase of its patterns


def random_head(random: np.random.Generator) -> Head:
    uniform = random.uniform
    centres, radii = np.array(list(_PARTS.values())).transpose(1, 0, 2)
    sizes = uniform(0.94, 1.06, radii.shape)
    sizes[3:5] *= uniform(0.85, 1.25)  # the nose
    sizes[5:7] = uniform(0.8, 1.3)  # the ears, alike
    width = np.array([uniform(0.92, 1.1), 1, 1])
    tone = uniform()
    head = Head(
        centres * width,
        radii * sizes * width,
        skin=(1 - tone) * np.array([0.98, 0.82, 0.72]) + tone * np.array([0.36, 0.22, 0.15]),
        hair=(uniform() ** 2 * 0.75 + 0.05) * np.array([1, uniform(0.6, 1), uniform(0.35, 0.7)]),
        iris=uniform(0.02, 0.3, 3),
        shirt=uniform(0.05, 0.9, 3),
        hairline=uniform((0.42, -0.9), (0.85, -0.2)),
        eyes=uniform((0.24, 0.03, 0.85), (0.31, 0.12, 1.2)),
        mouth=uniform((-0.6, 0.17, -0.4), (-0.52, 0.27, 1.2)),
        brow=np.array(uniform(0.02, 0.05)),
        beard=np.array(uniform(0.3, 0.9) * (uniform() < 0.2)),
        glasses=np.array(uniform() < 0.2),
    )
    return Head(*(part.astype(np.float32) for part in head))


def random_scenes(random: np.random.Generator, angles: np.ndarray) -> Scene:
    """A scene for each row of yaw, pitch and roll (order yxz). The box is a little off, as real."""
    count = len(angles)
    turn = to_matrix(angles, "yxz")
    centre = (turn @ _FACE_CENTRE)[:, :2] + random.normal(0, 0.05, (count, 2))
    light = random.uniform((-1, -0.4, 0.4), 1, (count, 3))
    scenes = Scene(
        turn,
        body_turn=to_matrix(angles * random.uniform(0, (0.7, 0.2, 0.5), (count, 3)), "yxz"),
        window=np.column_stack([centre, 2 * _FACE_SIDE * random.uniform(0.92, 1.1, count)]),
        light=light / np.linalg.norm(light, axis=1, keepdims=True),
        ambient=random.uniform(0.3, 0.7, count),
        tint=random.uniform(0.88, 1.05, (count, 3)) * random.uniform(0.8, 1.2, (count, 1)),
        wall=random.uniform(0, 0.7, (count, 3, 1)) + random.uniform(0, 0.3, (count, 3, 3)),
        waves=random.normal(0, 2.5, (count, 2, 3)),
    )
    return Scene(*(part.astype(np.float32) for part in scenes))


# Vectors are lists of three pictures, which XLA vectorises far better than a last axis of 3.
Vector = list[jax.Array]


def _dot(left: Vector, right: Vector) -> jax.Array:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]


def _trace(head: Head, scene: Scene, x: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
    """At each pixel the nearest part (-1 for none), its depth, and how squarely it is lit."""
    part, depth, lit = jnp.full(x.shape, -1), jnp.full(x.shape, -9.0), jnp.zeros(x.shape)
    for number in range(len(_PARTS)):
        turn = scene.turn if number < _NECK else scene.body_turn
        centre, radii = head.centres[number], head.radii[number]
        # The ray, in the frame where the part is the unit sphere.
        origin = [(x * turn[0, k] + y * turn[1, k] - centre[k]) / radii[k] for k in range(3)]
        ray = [turn[2, k] / radii[k] for k in range(3)]
        a, b = _dot(ray, ray), _dot(origin, ray)
        gap = b * b - a * (_dot(origin, origin) - 1)
        z = (jnp.sqrt(jnp.abs(gap)) - b) / a
        normal = [(origin[k] + z * ray[k]) / radii[k] for k in range(3)]
        facing = _dot(normal, list(scene.light @ turn)) * jax.lax.rsqrt(_dot(normal, normal))
        nearer = (gap > 0) & (z > depth)
        part, depth = jnp.where(nearer, number, part), jnp.where(nearer, z, depth)
        lit = jnp.where(nearer, facing, lit)
    return jax.lax.optimization_barrier((part, depth, lit))


def _inside(distance: jax.Array, softness: float = 0.02) -> jax.Array:
    return jnp.clip(0.5 - distance / softness, 0, 1)


def _paint(head: Head, part: jax.Array, point: Vector) -> list[tuple[jax.Array, Array]]:
    """Layers of opacity and colour over the skin, at points in the head's frame."""
    x, y, z = jnp.abs(point[0]), point[1], point[2]
    on_head = (part >= 0) & (part < 3)
    front = on_head * _inside(0.35 - z)
    apart, height, size = head.eyes
    eye_x, eye_y = (x - apart) / size, (y - height) / size
    eye = front * _inside(jnp.sqrt(eye_x**2 + (2.2 * eye_y) ** 2) - 0.125)
    from_eye = jnp.sqrt(eye_x**2 + eye_y**2)
    brow = jnp.maximum(jnp.abs(eye_y - 0.17 + 1.2 * eye_x**2) - head.brow, jnp.abs(eye_x) - 0.17)
    mouth_y = y - head.mouth[0] - head.mouth[2] * x**2
    lips = front * _inside(jnp.sqrt((x / head.mouth[1]) ** 2 + (mouth_y / 0.07) ** 2) - 1, 0.25)
    nostril = jnp.sqrt((x - 0.06) ** 2 + (y + 0.35) ** 2 + (z - 0.89) ** 2) - 0.05
    forward = jnp.clip((z + 0.35) / 0.85, 0, 1)
    hairline = head.hairline[1] + (head.hairline[0] - head.hairline[1]) * forward
    rims = front * _inside(jnp.abs(from_eye - 0.19) - 0.015)
    arms = on_head * _inside(jnp.abs(eye_y) - 0.015) * (eye_x > 0.19) * (z > -0.1)
    dark = jnp.full(3, 0.06)
    return [
        (front * 0.3 * _inside(from_eye - 0.17, 0.15), head.skin * 0.5),
        (on_head * head.beard * _inside(y + 0.42, 0.1) * _inside(-z, 0.2), head.hair),
        (eye, jnp.full(3, 0.92)),
        (eye * _inside(from_eye - 0.055), head.iris),
        (front * _inside(brow), head.hair * 0.6),
        (lips, head.skin * jnp.array([0.85, 0.55, 0.6])),
        (lips * _inside(jnp.abs(mouth_y) - 0.01), head.skin * 0.25),
        ((part == 4) * _inside(nostril), head.skin * 0.25),
        (on_head * _inside(hairline - y, 0.06), head.hair),
        (head.glasses * jnp.maximum(rims, arms), dark),
        (1.0 * (part == _SHOULDERS), head.shirt),
    ]


def _render_one(head: Head, scene: Scene) -> jax.Array:
    grid = ((jnp.arange(PATCH_SIDE) + 0.5) / PATCH_SIDE - 0.5) * scene.window[2]
    x, y = jnp.meshgrid(scene.window[0] + grid, scene.window[1] - grid)
    part, depth, lit = _trace(head, scene, x, y)
    layers = _paint(head, part, [_dot([x, y, depth], list(scene.turn[:, k])) for k in range(3)])
    shade = scene.ambient + (1.1 - scene.ambient) * jnp.maximum(lit, 0)
    # Triangle waves: one makes a soft gradient on the wall, and the other hard stripes.
    phases = [(x * wave[0] + y * wave[1] + wave[2]) / 6 for wave in scene.waves]
    soft, hard = (2 * jnp.abs(phase - jnp.round(phase)) for phase in phases)
    channels = []
    for k in range(3):
        colour = head.skin[k]
        for opacity, paint in layers:
            colour = colour + (paint[k] - colour) * opacity
        wall = scene.wall[0, k] + (scene.wall[1, k] - scene.wall[0, k]) * soft
        wall = jnp.where(hard > 0.7, scene.wall[2, k], wall)
        value = jnp.where(part < 0, wall, colour * shade) * scene.tint[k]
        channels.append(jnp.clip(255 * value + 0.5, 0, 255).astype(jnp.uint8))
    return jnp.stack(jax.lax.optimization_barrier(channels), axis=-1)


@partial(jax.jit, compiler_options=OPTIONS)
def render(head: Head, scenes: Scene) -> jax.Array:
    """RGB uint8 patches [scenes, 128, 128, 3], with the face's box in their middle."""
    return jax.lax.map(lambda scene: _render_one(head, scene), scenes)
