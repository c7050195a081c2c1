"""Runs the manual's commands and programs, a page at a time, on rendered heads.

Each gets a tiny budget. Without `--thorough`, a training step changes no weight and the papers'
networks are shrunk, which spares some forty compilations. Other tests cover both.
"""

import re
import shlex
from pathlib import Path

import jax
import mocks
import pytest

from hpe_jax import cli
from hpe_jax.benchmarks.cases import random_params
from hpe_jax.datasets import synthetic
from hpe_jax.errors import HpeError
from hpe_jax.inference.drawing import video_writer
from hpe_jax.models.architectures import ARCHITECTURES, Pooled

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md")])]
BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)
TRAINING = "--steps=1", "--batch_size=2"
BUDGETS = {
    "train": TRAINING,
    "sweep": (*TRAINING, "--trials=2", "--seed=0"),
    "reproduce": (*TRAINING, "--folds=1", "--angles=yaw"),
    "bench": ("--model=A", "--mode=inference", "--batch_size=1", "--precision=float32"),
}
# These need a camera, a cluster or other hosts, so only their flags are read.
ELSEWHERE = re.compile(r"predict 0|--scheduler|--coordinator|SLURMCluster")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, mock_prima):
    """Everything that the manual's examples name."""
    root, faces = tmp_path_factory.mktemp("inputs"), list(synthetic.render_faces(4, 11, 24))
    mocks.write_csv(root / "my/labels.csv", faces)
    mocks.write_csv(root / "landmarks.csv", faces[:12], with_landmarks=True)
    mocks.write_aflw(root / "AFLW", faces[::24])
    mocks.write_afw(root / "AFW", faces[1:3])
    mocks.write_aflw2000(root / "AFLW2000", faces[:5])
    for name in ("photo.jpg", "album/1.jpg"):
        mocks.save(faces[0], root / name)
    with video_writer(root / "clip.mp4") as write:
        for number, face in enumerate(faces[:3]):
            write(face.image, number / 30)
    (root / "DATA").mkdir()
    links = {"PRIMA": mock_prima, "DATA/prima": mock_prima, "benchmarks": ROOT / "benchmarks"}
    for name, target in (links | {f"DATA/{n.lower()}": root / n for n in ("AFLW", "AFW")}).items():
        (root / name).symlink_to(target)
    return root


@pytest.fixture
def desk(inputs, tmp_path, monkeypatch, request, own_plugins):
    for path in inputs.iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(synthetic, "HEADS", 5)

    def offline():
        raise HpeError("Tests download nothing.")

    def idle_steps(task, plans, states, block, rows, count):
        return [s._replace(step=s.step + count) for s in states], jax.numpy.ones(rows.shape[:2])

    monkeypatch.setattr("hpe_jax.inference.yunet.fetch", offline)
    request.addfinalizer(random_params.cache_clear)
    random_params.cache_clear()
    if not request.config.option.thorough:
        monkeypatch.setattr("hpe_jax.training.loop.train_steps", idle_steps)
        monkeypatch.setattr("hpe_jax.benchmarks.suite.matmul_rate", lambda *_: 1e9)
        monkeypatch.setattr("cpuinfo.get_cpu_info", dict)
        monkeypatch.setattr("hpe_jax.reports.sweep_plots.curve_plots", lambda _: [])
        ARCHITECTURES.update(dict.fromkeys(("A", "B", "nine_class"), Pooled((2,), (2,))))


def run_line(line, monkeypatch):
    words = shlex.split(re.sub(r"\[--.*?]", "", line), comments=True)
    if "hpe-jax" not in words:
        return 0
    name, *rest = words[words.index("hpe-jax") + 1 :]
    with monkeypatch.context() as patch:
        if ELSEWHERE.search(line):
            patch.setattr(f"hpe_jax.cli.{name}.run", lambda *_: 0)
        folds = ["--fold_count=2"] * ("--protocol=kfold" in rest)
        return cli.run([name, *rest, *BUDGETS.get(name, ()), *folds])


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda path: path.stem
)
def test_the_examples_run(page, desk, monkeypatch):
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            for line in block.replace("\\\n", "").splitlines():
                assert run_line(line, monkeypatch) == 0, line
        else:
            program = compile(block, page, "exec")
            Path("mine.py").write_text(block)
            if not ELSEWHERE.search(block):
                exec(program, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
