"""The papers' figures on Prima, and which of them stand beside a run."""

from typing import Any

# MAE in degrees and accuracy in per cent, of pitch and then yaw.
_Row = tuple[float, float, float, float]
_TABLE_1: dict[str, _Row] = {  # network A, leave one subject out
    "adadelta": (20.71, 35.3, 13.7, 35.23),
    "adagrad": (12.57, 53.69, 9.23, 54.73),
    "adam": (10.71, 60.93, 7.74, 62.33),
    "rmsprop": (10.75, 57.67, 8.30, 58.92),
    "sgd": (12.87, 52.11, 9.06, 56.06),
    "momentum": (13.26, 49.35, 8.66, 56.81),
}
_TABLE_2: dict[str, _Row] = {
    "subjects": (10.57, 61.4, 7.74, 62.33),
    "series": (8.06, 73.91, 6.93, 66.6),
}
_SMALL_VARIANTS: dict[tuple[str, str], _Row] = {  # with Adam
    ("A_small", "subjects"): (10.57, 61.4, 8.36, 57.67),
    ("A_tiny", "subjects"): (11.14, 58.02, 8.38, 57.53),
    ("A_small", "series"): (8.24, 71.15, 7.23, 64.51),
    ("A_tiny", "series"): (8.9, 70.82, 7.23, 64.19),
}
_NINE_CLASS = {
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
        return _NINE_CLASS
    if protocol not in _TABLE_2:
        return None
    if network == "A" and protocol == "subjects" and optimizer in _TABLE_1:
        row, where = _TABLE_1[optimizer], f"Table 1: A with {optimizer}"
    elif optimizer == "adam" and (network, protocol) in _SMALL_VARIANTS:
        row, where = _SMALL_VARIANTS[network, protocol], f"section 4.1.2: {network} with adam"
    else:
        row, where = _TABLE_2[protocol], "Table 2: its best networks"
    return {
        "source": f"Patacchiola and Cangelosi 2017, {where}, 20,000 steps",
        "mae": {"yaw": row[2], "pitch": row[0]},
        "accuracy": {"yaw": row[3], "pitch": row[1]},
    }
