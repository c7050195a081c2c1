import numpy as np
import pytest

from hpe_jax.datasets import builders, heads, synthetic
from hpe_jax.datasets.catalog import DATASETS
from hpe_jax.datasets.faces import Face, Label, Source
from hpe_jax.datasets.loading import load_faces
from hpe_jax.datasets.protocols import make_folds
from hpe_jax.errors import HpeError


def test_tfds_keeps_every_record_with_its_gaps(tmp_path, monkeypatch):
    def faces():
        for number in range(350):  # TFDS's Parquet writer, left alone, loses rows from 100 on
            image = np.full((80, 90, 3), (number % 256, 0, 9), np.uint8)
            points, angles = np.array([[30, 20], [np.nan] * 2]), (number, np.nan, -5)
            yield Face(Label(f"é{number}", "", (10, 20, 32, 32), angles, "g", 0, points), image, -1)

    monkeypatch.setattr(builders, "_SPLIT_SIZE", 200)
    builder = builders.BUILDERS["synthetic"](
        Source("digest", lambda: (["?"] * 350, faces())), tmp_path
    )
    records = list(builder.prepare())
    assert [record["angles"][0] for record in records] == list(range(350))
    assert len(builder.info.splits) == 2
    np.testing.assert_array_equal(records[7]["angles"], [7, np.nan, -5])
    np.testing.assert_array_equal(records[7]["landmarks"], [[72, 32], [np.nan, np.nan]])
    assert (builder.as_data_source(split="part0")[7]["patch"] == (7, 0, 9)).all()


def test_synthetic_heads_are_a_function_of_the_seed():
    def pictures(seed):
        return np.stack([face.image for face in synthetic.render_faces(seed, 2, 24)])

    assert (pictures(5) == pictures(5)).all()
    assert (pictures(5) != pictures(6)).mean() > 0.9


@pytest.mark.parametrize(
    ("angles", "axis", "sign"), [((40, 0, 0), 1, -1), ((0, 30, 0), 0, -1), ((0, 0, 40), 1, 1)]
)
def test_rendered_eyes_move_as_the_signs_say(angles, axis, sign):
    random = np.random.default_rng(0)
    head = heads.random_head(random)._replace(iris=np.float32([0, 0, 1]))
    scenes = heads.random_scenes(random, np.float32([(0, 0, 0), angles]))
    # A fixed camera below the eyes, so that a clockwise roll takes them to the right.
    scenes = scenes._replace(window=np.float32([[0, 0, 3]] * 2), wall=0 * scenes.wall)
    head = head._replace(shirt=0 * head.shirt, eyes=np.float32([0.28, 0.12, 1]))
    pictures = np.asarray(heads.render(head, scenes)).astype(int)
    before, after = (np.argwhere(p[..., 2] > p[..., 0] + 60).mean(axis=0) for p in pictures)
    assert sign * (after - before)[axis] > 2


@pytest.fixture(scope="module")
def faces(mock_prima):
    loaded = load_faces("prima", mock_prima)
    return loaded._replace(group=np.random.default_rng(0).integers(0, 11, 72).astype(str))


@pytest.mark.parametrize(("protocol", "count"), [("holdout", 1), ("kfold", 5), ("subjects", 11)])
def test_no_group_is_on_both_sides(faces, protocol, count):
    folds = make_folds(faces, protocol)
    assert [fold.number for fold in folds] == list(range(1, count + 1))
    for fold in folds:
        assert len(fold.test) and len(fold.train)
        assert not set(faces.group[fold.train]) & set(faces.group[fold.test])
        assert sorted([*fold.train, *fold.test]) == list(range(72))
    if protocol != "holdout":
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(72))


def test_series_and_all(faces):
    one, two = make_folds(faces, "series")
    assert set(faces.series[one.train]) == set(faces.series[two.test]) == {1}
    assert set(faces.series[one.test]) == set(faces.series[two.train]) == {2}
    (everything,) = make_folds(faces, "all")
    assert list(everything.train) == list(everything.test) == list(range(72))


def test_fifths_go_by_name(faces):
    fifth, rest = make_folds(faces._replace(name=faces.name[::-1]), "fifths")
    assert list(fifth.test) == list(rest.train) == sorted(range(71, -1, -5))


def test_photo_sets_are_split_out_of_name_order(faces):
    photos = faces._replace(dataset=DATASETS["csv"], group=faces.name)
    (fold,) = make_folds(photos, "holdout")
    assert len(fold.test) == 14 and np.ptp(fold.test) > 40


def test_chosen_folds_are_the_protocols_own(faces):
    chosen = make_folds(faces, "kfold", (4, 2, 2))
    assert [fold.number for fold in chosen] == [2, 4]
    assert list(chosen[1].test) == list(make_folds(faces, "kfold")[3].test)


def test_impossible_splits_are_refused(faces):
    with pytest.raises(HpeError, match="two recordings"):
        make_folds(faces._replace(series=0 * faces.series), "series")
    with pytest.raises(HpeError, match="two groups"):
        make_folds(faces._replace(group=np.full(72, "one")), "holdout")
    with pytest.raises(HpeError, match="2 to 11"):
        make_folds(faces, "kfold", fold_count=12)
