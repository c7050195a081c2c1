import numpy as np
import pytest

from hpe_jax.datasets.catalog import DATASETS
from hpe_jax.evaluation.metrics import Scored, confusion_tables, pose_grid, summarise, worst_rows
from hpe_jax.evaluation.published import published_figures

PRIMA, EDGES, GAP = DATASETS["prima"], (-15, 15), np.nan
LABELS = np.array([[0, 60, GAP], [30, 0, GAP], [-90, GAP, GAP], [15, -30, GAP]])
GUESSES = np.array([[5, 40, 1], [10, 0, 1], [-50, 9, 1], [0, -30, 1]], float)
REGRESSED = Scored(LABELS, GUESSES, np.full((4, 3), -1), np.full(4, GAP))
CLASSIFIED = Scored(
    LABELS,
    np.full((4, 3), GAP),
    np.array([[1, 0, -1], [1, 1, -1], [2, 0, -1], [1, 1, -1]]),
    np.full(4, GAP),
)


def test_the_papers_metrics_by_hand():
    summary = summarise(REGRESSED, PRIMA, EDGES)
    assert summary["count"] == 4
    assert summary["mae"] == pytest.approx({"yaw": 20, "pitch": 20 / 3})
    assert summary["std"]["yaw"] == pytest.approx(np.sqrt((225 + 0 + 400 + 25) / 4))
    assert summary["rmse"]["yaw"] == pytest.approx(np.sqrt((25 + 400 + 1600 + 225) / 4))
    assert summary["accuracy"] == pytest.approx({"yaw": 25, "pitch": 200 / 3})
    assert summary["within_15"]["yaw"] == 50
    assert summary["within_one_class"] == {"yaw": 75, "pitch": 100}
    assert "geodesic" not in summary


def test_errors_go_the_short_way_round_and_whole_rotations_get_a_geodesic():
    scored = Scored(
        np.array([[175.0, 0, 0]]), np.array([[-175.0, 0, 0]]), np.full((1, 3), -1), np.array([11.0])
    )
    summary = summarise(scored, DATASETS["synthetic"], EDGES)
    assert (summary["mae"]["yaw"], summary["geodesic"]) == pytest.approx((10, 10))


def test_class_metrics_by_hand():
    summary = summarise(CLASSIFIED, PRIMA, EDGES)
    assert summary["mae"] == {}
    assert summary["class_accuracy"] == pytest.approx(
        {"yaw": 75, "pitch": 200 / 3, "direction": 100 / 3}
    )
    assert summary["per_class_accuracy"]["yaw"] == {"left": 0, "centre": 100, "right": 100}
    assert summary["per_class_accuracy"]["direction"] == {"LC": 0, "CU": 100, "CD": 0}


def test_confusion_rows_are_the_truth():
    table = confusion_tables(REGRESSED, PRIMA, EDGES)["yaw"]
    cells = {tuple(np.take(table["classes"], cell)) for cell in np.argwhere(table["counts"])}
    assert cells == {(0, 0), (30, 15), (-90, -45), (15, 0)}


def test_pose_grid():
    grid = pose_grid(REGRESSED, PRIMA, EDGES)
    cells = np.array(grid["errors"]["yaw MAE, degrees"], float)
    assert cells[grid["pitch"].index(0), grid["yaw"].index(30)] == 20
    assert np.isfinite(cells).sum() == 3


def test_worst_faces():
    assert worst_rows(REGRESSED, EDGES, 2).tolist() == [2, 0]
    assert worst_rows(CLASSIFIED, EDGES, 4).tolist() == [1, 3]


def test_published_figures_follow_the_setting():
    assert published_figures("series", "compact", "muon", False)["mae"] == {
        "yaw": 6.93,
        "pitch": 8.06,
    }
    assert published_figures("subjects", "A", "rmsprop", False)["mae"] == {
        "yaw": 8.3,
        "pitch": 10.75,
    }
    assert published_figures("kfold", "A", "adam", False) is None
