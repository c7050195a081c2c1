"""Runs a saved model on boxes in an image, and lets it correct them."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

from hpe_jax.datasets.catalog import DATASETS
from hpe_jax.geometry.angles import columns
from hpe_jax.geometry.boxes import PATCH_SIDE, cut_patch, from_patch, overlaps, restyle, touches
from hpe_jax.geometry.crop import in_colours
from hpe_jax.geometry.rotations import to_matrix
from hpe_jax.inference.detectors import Found
from hpe_jax.inference.export import build_graph
from hpe_jax.inference.poses import Poses
from hpe_jax.models.architectures import ARCHITECTURES, Custom
from hpe_jax.models.saved import load_model
from hpe_jax.models.spec import Model
from hpe_jax.onnx_sessions import Runner

Answers = dict[str, np.ndarray]  # a row a face. `box` is in the image's pixels

NO_FACE = 50.0  # degrees of uncertainty past which a crop is taken to show none
UNSURE = 25.0
_SAME_FACE = 0.6  # the share of the smaller of two boxes that lies in the other
_PRIMA_CENTRE = 2.4, -0.15  # its photos' central square, in sides of the standard box
_MOST_AT_ONCE = 32


def join(parts: list[Answers]) -> Answers:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def take(answers: Answers, rows: np.ndarray | list[int]) -> Answers:
    return {name: values[rows] for name, values in answers.items()}


def distinct(boxes: np.ndarray) -> np.ndarray:
    """Marks each box that shows another face than all the marked ones before it."""
    keep = np.ones(len(boxes), bool)
    if len(boxes) > 1:
        same = overlaps(boxes, boxes) > _SAME_FACE
        same &= np.abs(np.log(boxes[:, 2:3] / boxes[:, 2])) < 1  # not a small face before a large
        for row in range(len(boxes)):
            keep[row + 1 :] &= ~(same[row, row + 1 :] & keep[row])
    return keep


def moved(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The largest change in a corner or a side, in sides."""
    return np.abs(boxes - others).max(axis=1, initial=0) / boxes[:, 2]


def _runner(model: Model, name: str | Path) -> Callable[[np.ndarray, int], Answers]:
    if isinstance(ARCHITECTURES[model.spec.network], Custom):
        from hpe_jax.models.model import face_by_face  # JAX, which nothing else here needs

        return face_by_face(model)
    return Runner(build_graph(model).SerializeToString(), name)


class Network:
    def __init__(self, weights: str | Path) -> None:
        saved = load_model(weights)
        self.spec, self.terms = saved.model.spec, saved.trained_on["terms"]
        self._run = _runner(saved.model, weights)
        # Looks that only find the box need no mirror image. Their graph is built when first used.
        plain = Model(dataclasses.replace(self.spec, mirror_average=False), saved.model.params)
        self._quick = cache(partial(_runner, plain, weights))
        blank = np.zeros((PATCH_SIDE, PATCH_SIDE, 3), np.uint8), np.full((1, 4), PATCH_SIDE / 3)
        self._like = cache(partial(self, *blank, 1))  # the shapes of an answer, for no faces
        self._helpers = ThreadPoolExecutor()
        own = DATASETS.get(saved.trained_on["dataset"])
        scale, lower = own.box_style if own and self.spec.crop.framing == "box" else (1, 0)
        # From the standard box to the kind that it was trained on.
        centred = self.spec.crop.framing == "centre"
        self._style = _PRIMA_CENTRE if centred else (1 / scale, -lower / scale)

    def __call__(
        self, image: np.ndarray, boxes: np.ndarray, threads: int, quick: bool = False
    ) -> Answers:
        """One pass. Each box must touch the image."""
        if not len(boxes):
            return take(self._like(), [])
        if threads > 1 and len(boxes) > 1:  # a share each, so that cropping is shared too
            own, *others = np.array_split(boxes, min(threads, len(boxes)))
            helped = [self._helpers.submit(self, image, part, 1, quick) for part in others]
            return join([self(image, own, 1, quick), *(each.result() for each in helped)])
        if len(boxes) > _MOST_AT_ONCE:
            parts = np.array_split(boxes, len(boxes) // _MOST_AT_ONCE + 1)
            return join([self(image, part, threads, quick) for part in parts])
        crop, count = self.spec.crop, len(boxes)
        patches = np.zeros((count, PATCH_SIDE, PATCH_SIDE, crop.channels), np.uint8)
        squares = np.ones((count, 4))
        for row, box in enumerate(boxes.tolist()):
            patch, squares[row] = cut_patch(image, box, recolour=partial(in_colours, crop=crop))
            patches[row] = patch.reshape(patches.shape[1:])
        answers = (self._quick() if quick else self._run)(patches, threads)
        if self.spec.gives_pose:
            answers["box"] = from_patch(answers["box"][:, (0, 1, 2, 2)], squares)
        else:
            answers["box"] = boxes
        return answers

    def settle(
        self, image: np.ndarray, boxes: np.ndarray, threads: int, within: float, quick: bool = False
    ) -> tuple[Answers, np.ndarray]:
        """Looks again through its own box while that moves. Gives the last crops' boxes too."""
        answers, boxes = self(image, boxes, threads, quick), boxes.copy()
        for _ in range(3):
            again = (moved(boxes, answers["box"]) > within) & (answers["uncertainty"] < 2 * NO_FACE)
            if not again.any() or not (again := again & touches(answers["box"], image)).any():
                break
            boxes[again] = answers["box"][again]
            for name, values in self(image, boxes[again], threads, quick).items():
                answers[name][again] = values
        return answers, boxes

    def on_detected(self, image: np.ndarray, found: Found, threads: int) -> Answers:
        """Without what the network takes for no face, and with each face once."""
        boxes, likely, sure = (each[touches(found.boxes, image)] for each in found)
        if self.spec.gives_pose:
            first, _ = self.settle(image, boxes, threads, within=0.05, quick=True)
            found_it = (first["uncertainty"] < 2 * NO_FACE) & touches(first["box"], image)
            answers = self(image, np.where(found_it[:, None], first["box"], boxes), threads)
            seen = answers["uncertainty"] < np.where(likely, NO_FACE, UNSURE)
            seen &= touches(answers["box"], image)
            answers["box"][~seen] = boxes[~seen]
            answers = take(answers, seen | sure)
        else:
            styled = np.array([restyle(box, *self._style) for box in boxes[likely]]).reshape(-1, 4)
            answers = self(image, styled, threads) | {"box": boxes[likely]}
        return take(answers, distinct(answers["box"]))

    def poses(self, answers: Answers) -> Poses:
        spec, count = self.spec, len(answers["box"])
        given, classes = columns(spec.angles), None
        angles = np.full((count, 3), np.nan, np.float32)
        angles[:, given] = answers.get("angles", np.nan)
        if spec.gives_classes:
            classes = np.full((count, 3), -1)
            classes[:, given] = answers["classes"].argmax(axis=-1)
        if spec.gives_pose and len(given) == 3:
            rotation = answers["rotation"]
        else:  # an angle that it does not give counts as zero
            rotation = to_matrix(np.where(np.isin(range(3), given), angles, 0), spec.answer_order)
        if spec.gives_pose:  # it has seen yaw to about 100, and heads within 70 of upright
            uncertainty = answers["uncertainty"]
            reliable = (uncertainty < UNSURE) & (rotation[:, 2, 2] > -0.2)
            reliable &= rotation[:, 1, 1] > 0.35
        else:
            uncertainty = np.full(count, np.nan, np.float32)
            reliable = ~(np.abs(angles) > np.multiply(spec.ranges, 0.98)).any(axis=1)
        return Poses(
            boxes=answers["box"],
            angles=angles,
            rotation=rotation,
            uncertainty=uncertainty,
            reliable=reliable,
            face=np.arange(count),
            raw_angles=angles,
            raw_rotation=rotation,
            apparent=rotation,
            classes=classes,
            euler_order=spec.answer_order,
            class_edges=spec.class_edges,
        )
