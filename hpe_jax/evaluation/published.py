"""The papers' figures, and which of them stand beside a run."""

from typing import Any

Figures = dict[str, dict[str, Any]]  # by a setting's value: metric, then angle


def _figures(**angles: tuple[float, ...]) -> dict[str, Any]:
    """From each angle's MAE in degrees, and its accuracy in per cent if that is published."""
    accuracy = {angle: values[1] for angle, values in angles.items() if values[1:]}
    return {"mae": {angle: values[0] for angle, values in angles.items()}, "accuracy": accuracy}


TABLE_1 = {  # network A, leave one subject out
    "adadelta": _figures(yaw=(13.7, 35.23), pitch=(20.71, 35.3)),
    "adagrad": _figures(yaw=(9.23, 54.73), pitch=(12.57, 53.69)),
    "adam": _figures(yaw=(7.74, 62.33), pitch=(10.71, 60.93)),
    "rmsprop": _figures(yaw=(8.30, 58.92), pitch=(10.75, 57.67)),
    "sgd": _figures(yaw=(9.06, 56.06), pitch=(12.87, 52.11)),
    "momentum": _figures(yaw=(8.66, 56.81), pitch=(13.26, 49.35)),
}
SIZES = {  # with Adam, by protocol
    "subjects": {
        "A": TABLE_1["adam"],
        "A_small": _figures(yaw=(8.36, 57.67), pitch=(10.57, 61.4)),
        "A_tiny": _figures(yaw=(8.38, 57.53), pitch=(11.14, 58.02)),
    },
    "series": {
        "A": _figures(yaw=(6.93, 66.6), pitch=(8.06, 73.91)),
        "A_small": _figures(yaw=(7.23, 64.51), pitch=(8.24, 71.15)),
        "A_tiny": _figures(yaw=(7.23, 64.19), pitch=(8.9, 70.82)),
    },
}
_TABLE_2 = {
    "subjects": _figures(yaw=(7.74, 62.33), pitch=(10.57, 61.4)),
    "series": SIZES["series"]["A"],
}
NETWORKS = {"A": TABLE_1["adam"], "B": _figures(yaw=(8.40,), pitch=(11.63,))}
TABLE_3 = {  # network A
    "adadelta": _figures(yaw=(21.87, 22.19), pitch=(9.98, 42.67), roll=(6.26, 22.2)),
    "adagrad": _figures(yaw=(17.83, 28.8), pitch=(8.24, 51.29), roll=(5.27, 69.23)),
    "adam": _figures(yaw=(13.5, 38.56), pitch=(7.78, 53.49), roll=(4.81, 72.41)),
    "rmsprop": _figures(yaw=(11.04, 44.54), pitch=(7.15, 55.98), roll=(4.4, 75.14)),
    "sgd": _figures(yaw=(22.98, 22.23), pitch=(9.89, 42.15), roll=(7.0, 58.64)),
    "momentum": _figures(yaw=(21.31, 22.52), pitch=(10.3, 42.37), roll=(6.17, 63.19)),
}
NETWORKS_AFLW = {"B": _figures(yaw=(9.51,), pitch=(6.8,), roll=(4.15,))}
TABLE_4 = {"": _figures(yaw=(16.73, 32.96))}
NINE_CLASS = {
    "source": "The nine-class report, on its training data",
    "class_accuracy": {"yaw": 68.5, "pitch": 82.1},
    "per_class_accuracy": {
        "yaw": {"left": 83.5, "centre": 47.3, "right": 81.9},
        "pitch": {"up": 89.5, "centre": 34.0, "down": 87.5},
    },
}


def published_figures(
    protocol: str, network: str, optimizer: str, classifier: bool
) -> dict[str, Any] | None:
    """For every fold of a protocol on the whole of Prima: the same setting's, or the best."""
    if protocol == "all" and classifier:
        return NINE_CLASS
    if protocol not in _TABLE_2:
        return None
    if network == "A" and protocol == "subjects" and optimizer in TABLE_1:
        row, where = TABLE_1[optimizer], f"Table 1: A with {optimizer}"
    elif optimizer == "adam" and network in ("A_small", "A_tiny"):
        row, where = SIZES[protocol][network], f"section 4.1.2: {network} with adam"
    else:
        row, where = _TABLE_2[protocol], "Table 2: its best networks"
    return {"source": f"Patacchiola and Cangelosi 2017, {where}, 20,000 steps", **row}
