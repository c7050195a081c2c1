import contextlib
import os
import shutil
import socket
from pathlib import Path
from unittest.mock import patch

import hypothesis
import jax
import mocks
import numpy as np
import PIL.Image
import pytest

from hpe_jax import HeadPoseEstimator, cli, plugins
from hpe_jax.compiling import keep_compilations
from hpe_jax.datasets import synthetic
from hpe_jax.models.architectures import ARCHITECTURES, kernel_shapes
from hpe_jax.models.saved import save_model
from hpe_jax.models.spec import Model
from hpe_jax.training.optimizers import OPTIMIZERS
from hpe_jax.training.recipes import make_recipe
from hpe_jax.training.step import model_spec

jax.config.update("jax_num_cpu_devices", 2)  # two lanes, whatever the machine
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=1, help="Random kills of each command.")
    parser.addoption("--fuzz", type=int, default=40, help="Spoilt copies of each kind of file.")
    parser.addoption("--thorough", action="store_true", help="Take no short cuts.")


def pytest_collection_modifyitems(config, items):
    if not config.option.thorough:
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Shared by the test processes, which then prepare and compile each thing once."""
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with patch.dict(os.environ, HPE_JAX_CACHE=str(cache)):
        keep_compilations()
        yield


@pytest.fixture(autouse=True)
def no_plots(request, monkeypatch):
    """They take longer than a tiny run. Runs in wider fixtures and other processes have them."""
    if not request.config.option.thorough:
        for kind in ("curve", "confusion", "grid"):
            monkeypatch.setattr(f"hpe_jax.reports.plots.{kind}_plots", lambda _: [])


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("HPE_JAX_TEST_DATA"):
        pytest.skip("HPE_JAX_TEST_DATA does not name a folder with data/ and models/")
    return Path(os.environ["HPE_JAX_TEST_DATA"], "data")


@pytest.fixture(scope="session")
def real_prima(real_data):
    return real_data / "prima"


@pytest.fixture(scope="session")
def real_crops(real_data, tmp_path_factory):
    """A CSV of the first 300 AFLW crops, in yxz order."""
    header, *rows = (real_data / "aflw_crops/labels.csv").read_text().splitlines()
    path = tmp_path_factory.mktemp("crops") / "labels.csv"
    folder = (real_data / "aflw_crops").resolve()
    path.write_text("\n".join([header, *(f"{folder}/{row}" for row in rows[:300])]))
    return path


@pytest.fixture(scope="session")
def mock_csv(tmp_path_factory):
    """60 rendered heads as a user's CSV, in yxz order. Do not change it."""
    faces = list(synthetic.render_faces(seed=2, head_count=3, views=24))[:60]
    return mocks.write_csv(tmp_path_factory.mktemp("csv") / "labels.csv", faces)


@pytest.fixture(scope="session")
def mock_prima(tmp_path_factory):
    """Rendered heads in Prima's layout: 3 subjects, 2 series, 12 poses. Do not change it."""
    root = tmp_path_factory.mktemp("source") / "prima"
    for face in synthetic.render_faces(seed=1, head_count=3, views=24):
        subject, view = int(face.label.group[-1]) + 1, int(face.label.name.split("_")[1])
        yaw, pitch = (15 * round(angle / 15) for angle in face.label.angles[:2])
        name = f"person{subject:02d}{view // 12 + 1}{view % 12:02d}{pitch:+d}{yaw:+d}"
        folder = root / f"Person{subject:02d}"
        folder.mkdir(parents=True, exist_ok=True)
        photo = np.pad(face.image, ((0, 0), (16, 16), (0, 0)), mode="edge")
        PIL.Image.fromarray(photo).save(folder / f"{name}.jpg", quality=95)
        (folder / f"{name}.txt").write_text(f"{name}.jpg\n\nFace\n80\n64\n56\n64\n")
    return root


@contextlib.contextmanager
def forgetting_plugins():
    with patch.dict(OPTIMIZERS), patch.dict(ARCHITECTURES), patch.dict(plugins._sources):
        yield


@pytest.fixture
def own_plugins():
    with forgetting_plugins():
        yield


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """The manual's example, and an optimiser that crashes."""
    manual = (Path(__file__).parents[1] / "docs/compare.md").read_text("utf-8")
    example = manual.split("```python\n")[1].split("```")[0]
    path = tmp_path_factory.mktemp("plugin") / "mine.py"
    path.write_text(example + 'OPTIMIZERS["broken"] = lambda rate: 1 / 0\n')
    with forgetting_plugins():
        yield path


@pytest.fixture
def prima_copy(mock_prima, tmp_path):
    return Path(shutil.copytree(mock_prima, tmp_path / "prima"))


@pytest.fixture
def command(capsys):
    """Runs a command line in this process, and gives its status, output and messages."""

    def run(*arguments):
        status = cli.run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def random_model(tmp_path):
    """Saves an untrained model of a recipe, in yxz order, and gives its folder."""

    def save(**settings):
        spec, random = model_spec(make_recipe(**settings), "yxz"), np.random.default_rng(0)
        gain, params = min(1, 0.01 / spec.crop.pixel_scale), {}
        for network, angles in spec.networks.items():
            layout, outputs = ARCHITECTURES[spec.network], spec.output_count(angles)
            params[network] = {}
            for layer, shape in kernel_shapes(layout, 64, spec.crop.channels, outputs).items():
                sigma = np.prod(shape[:-1]) ** -0.5 * (gain if layer == "conv1" else 1)
                kernel, bias = (random.standard_normal(s, "f") for s in (shape, shape[-1]))
                params[network][layer] = {"kernel": kernel * float(sigma), "bias": bias / 10}
        about = {"dataset": "prima", "terms": "None."}
        save_model(tmp_path / "random", Model(spec, params), about, np.zeros(0, np.int64))
        return tmp_path / "random"

    return save


@pytest.fixture(scope="session")
def yunet_file(real_data):
    return (real_data.parent / "models/face_detection_yunet_2023mar.onnx").resolve()


@pytest.fixture(scope="session")
def estimator(yunet_file):
    return HeadPoseEstimator(detector=yunet_file)


@pytest.fixture(scope="session")
def portrait(real_data):
    """A real 450x450 photo of one face, which looks down a little."""
    path = next((real_data / "aflw2000").rglob("image00002.jpg"))
    return np.asarray(PIL.Image.open(path))


@pytest.fixture
def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
