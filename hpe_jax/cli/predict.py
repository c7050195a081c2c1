"""`hpe-jax predict`."""

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define, given
from hpe_jax.errors import HpeError
from hpe_jax.files import user_path

OPERANDS = "PHOTO|FOLDER|VIDEO|CAMERA_NUMBER... "


def define_flags(values: flags.FlagValues) -> None:
    define(values, "out", "A .csv or .jsonl file; by default CSV on standard output.", user_path)
    common.define_weights(values, "by default wild")
    about = "yunet (the default), haar, none (the image is the face's box), or a YuNet file."
    define(values, "detector", about)
    about = "The smallest face to look for, in pixels; by default 24. Larger is faster."
    define(values, "min_face", about, float)
    about = "The camera's horizontal field of view, in degrees. It corrects off-centre faces."
    define(values, "fov", f"{about} Rows gain the head's position.", float)
    define(values, "intrinsics", "In its place: fx,fy,cx,cy in pixels.", float, many=True)
    about = (
        "The pose that counts as zero: yaw,pitch,roll, or `first` for a face's first in a video."
    )
    define(values, "neutral", about)
    define(values, "smooth", "Smooth poses in videos, as by default. Raw ones are kept.", bool)
    define(values, "annotate", "A folder for copies with the poses drawn on.", user_path)
    define(values, "plot", "A .png, .svg or .pdf file for the angles over time.", user_path)
    define(values, "show", "Serve a live view, to this computer's browser alone.", bool)
    define(values, "port", "Of the live view; by default any that is free.", int)


def run(values: flags.FlagValues, *inputs: str) -> int:
    if not inputs:
        raise HpeError("Give photos, folders, videos or a camera's number: hpe-jax predict a.jpg")
    options = given(values, ("weights", "detector", "min_face", "fov", "intrinsics"))
    if values.neutral:
        first = values.neutral.lower() == "first"
        options["neutral"] = "first" if first else values.neutral.split(",")
    from hpe_jax.inference.estimator import HeadPoseEstimator
    from hpe_jax.inference.predict import Wanted, predict

    wanted = Wanted(**common.settings(values, Wanted))
    return int(predict(HeadPoseEstimator(**options), inputs, wanted) > 0)
