import numpy as np
import pytest
from support.clips import create_colour_case

import phaseline
from phaseline.core.recipe import load_recipe, recipes
from phaseline.features.cache import FeatureCache
from phaseline.formats import format_timeline_csv
from phaseline.storage.files import create_cache_directory

SLEEVE_OVERRIDES = (
    "weights=none,size=16,optimizer=adam,lr=2e-3,decay=cosine,epochs=12,batch=8,dropout=0,interval=0.1"
)
BYPASS_OVERRIDES = (
    "encoder=test_resnet,weights=none,size=32,precision=float32,batch=8,finetune.lr=3e-3,finetune.epochs=20"
)
TEMPORAL_OVERRIDES = f"{BYPASS_OVERRIDES},temporal.lr=1e-2,temporal.epochs=10,layers=3,channels=16"
SMALL_OVERRIDES = {
    **dict.fromkeys(["c3d", "c3d-pkf"], f"{SLEEVE_OVERRIDES},breadth=0.2"),
    **dict.fromkeys(["i3d", "i3d-pkf", "i3d-fl", "i3d-fl-pkf"], f"{SLEEVE_OVERRIDES},breadth=0.1,frames=16"),
    **dict.fromkeys(
        ["inception-bilstm-pkf", "inception-bilstm-fl", "inception-bilstm-fl-pkf"],
        f"{SLEEVE_OVERRIDES},backbone=test_resnet,frames=4,size=32",
    ),
    **dict.fromkeys(["resnet", "mt-resnet"], BYPASS_OVERRIDES),
    **dict.fromkeys(["resnet-lstm", "mt-resnet-lstm", "tecno", "mtms-tcn"], TEMPORAL_OVERRIDES),
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """A data directory, and a test case outside it."""
    directory = tmp_path_factory.mktemp("videos")
    labels = [create_colour_case(directory, name).labels for name in "abc"]
    (directory / "labels.csv").write_text(format_timeline_csv(labels))
    return directory, create_colour_case(tmp_path_factory.mktemp("unseen"), "d")


@pytest.fixture(scope="module")
def tables(tmp_path_factory, videos):
    """The same labels, with a table of noisy scores for each case."""
    directory, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    (directory / "labels.csv").write_bytes((videos[0] / "labels.csv").read_bytes())
    steps = np.arange(16) // 4
    for name in "abcd":
        scores = np.hstack([np.eye(2)[steps // 2], np.eye(4)[steps]]) + rng.uniform(0, 0.3, (16, 6))
        header = "time,red,blue,dark red,pink,navy,sky"
        np.savetxt(
            directory / f"{name}.csv", np.c_[np.arange(16), scores], "%.3f", ",", header=header, comments=""
        )
    return directory


def compute_frame_accuracy(timeline, truth):
    def list_labels(source):
        return [
            s.label
            for level in truth
            for t in np.arange(0.5, 16)
            for s in source[level]
            if s.start <= t < s.end
        ]

    return np.mean(
        [
            actual == expected
            for actual, expected in zip(list_labels(timeline), list_labels(truth), strict=True)
        ]
    )


def test_every_recipe_is_covered():
    assert {recipe.name for recipe in recipes()} == {*SMALL_OVERRIDES, "pkf", "default"}


@pytest.mark.parametrize("name", SMALL_OVERRIDES)
def test_a_recipe_trains_on_video_saves_loads_and_predicts(videos, tmp_path, name):
    directory, test_case = videos
    trained = phaseline.train(directory, tmp_path / "model", recipe=f"{name}:{SMALL_OVERRIDES[name]}")
    timeline = phaseline.load(tmp_path / "model").predict(test_case.source.path)
    assert timeline == trained.predict(test_case.source.path)
    assert compute_frame_accuracy(timeline, test_case.labels) >= 0.75
    assert len(trained.bundle.pipelines) == (2 if name in ("resnet", "resnet-lstm", "tecno") else 1)


@pytest.mark.parametrize(
    "recipe",
    [
        "pkf",
        "mt-resnet-lstm:temporal.lr=1e-2,temporal.epochs=30",
        "mtms-tcn:temporal.lr=3e-3,temporal.epochs=30,stages=2,layers=3",
    ],
)
def test_a_recipe_trains_on_tables(videos, tables, tmp_path, recipe):
    phaseline.train(tables, tmp_path / "model", recipe=recipe)
    assert (
        compute_frame_accuracy(phaseline.load(tmp_path / "model").predict(tables / "d.csv"), videos[1].labels)
        >= 0.9
    )


def test_recipes_that_share_an_encoder_train_it_once_and_a_frozen_one_not_at_all(
    videos, tmp_path, monkeypatch
):
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path))
    counts = []
    for recipe in (
        f"mt-resnet:{BYPASS_OVERRIDES}",
        f"mtms-tcn:{TEMPORAL_OVERRIDES}",
        f"mtms-tcn:{TEMPORAL_OVERRIDES},finetune=none",
    ):
        phaseline.train(videos[0], recipe=recipe)
        counts.append(len(list(create_cache_directory("runs").glob("*/"))))
    assert counts == [1, 2, 3]


def test_missing_pretrained_weights_are_named_in_the_error(videos, tmp_path, cli):
    result = cli("train", videos[0], "--out", tmp_path / "model", "--recipe", "i3d-fl-pkf")
    assert result.status == 2
    assert "rgb_imagenet.pt" in result.err


@pytest.mark.parametrize(
    ("name", "lr", "batch", "focal"),
    [
        ("i3d-pkf", 4e-3, 6, (1, 0)),
        ("i3d-fl-pkf", 4e-3, 6, (4, 2)),
        ("c3d-pkf", 5e-5, 16, (1, 0)),
        ("inception-bilstm-pkf", 1e-4, 6, (1, 0)),
        ("inception-bilstm-fl-pkf", 1e-4, 6, (4, 2)),
    ],
)
def test_sleeve_paper_settings_are_inherited(name, lr, batch, focal):
    recipe = load_recipe(name)
    settings = recipe.finetune
    assert (
        settings.optimizer,
        settings.lr,
        settings.batch,
        settings.epochs,
        (settings.alpha, settings.gamma),
    ) == (
        "sgd",
        lr,
        batch,
        50,
        focal,
    )
    assert [round(speed * recipe.encoder.interval * 30, 3) for speed in settings.speeds] == [4, 5, 6, 7, 8, 9]
    assert (recipe.decoder.kind, recipe.temporal.kind) == ("pkf", "head")


def test_augmented_features_of_a_causal_clip_encoder_differ(videos, tmp_path, monkeypatch):
    monkeypatch.setenv("PHASELINE_CACHE", str(tmp_path))
    network = "encoder=c3d,weights=none,size=16,breadth=0.1,precision=float32,finetune=none"
    phaseline.train(videos[0], recipe=f"mtms-tcn:{network},epochs=1,layers=2,copies=[saturation]")
    caches = [FeatureCache(directory.name) for directory in create_cache_directory("features").iterdir()]
    assert len({cache.rows[5.0].tobytes() for cache in caches if cache.rows}) == 3 * 2
