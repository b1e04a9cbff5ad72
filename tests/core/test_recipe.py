import pytest

from phaseline import PhaselineError
from phaseline.core.recipe import load_recipe


def test_overrides_take_numbers_words_lists_and_short_names():
    recipe = load_recipe(
        "mtms-tcn:stages=2, temporal.lr=1e-3,copies=[flip,rotation],finetune=none,decoder=hsmm"
    )
    assert (recipe.temporal.stages, recipe.temporal.lr) == (2, 1e-3)
    assert recipe.temporal.copies == ("flip", "rotation")
    assert recipe.finetune is None
    assert recipe.decoder.kind == "hsmm"


def test_a_file_extends_a_recipe_and_takes_overrides(tmp_path):
    path = tmp_path / "my recipe.toml"
    path.write_text('extends = "default"\n[temporal]\nchannels = 7\n')
    recipe = load_recipe(f"{path}:weights=hf-hub:owner/name")
    assert (recipe.temporal.channels, recipe.temporal.kind) == (7, "auto")
    assert recipe.encoder.weights == "hf-hub:owner/name"


@pytest.mark.parametrize(
    ("specification", "cause"),
    [
        ("defualt", "no such recipe"),
        ("default:colour=red", "no setting 'colour'"),
        ("default:stages", "key=value"),
        ("default:stages=many", "temporal.stages"),
        ("default:rate=0", "rate"),
        ("mtms-tcn:epochs=1", "finetune.epochs or temporal.epochs"),
    ],
)
def test_invalid_specification_error_names_the_cause(specification, cause):
    with pytest.raises(PhaselineError, match=cause):
        load_recipe(specification)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", ""),
        (":temporal=linear, copies=[flip,rotation]", ":temporal=linear,copies=[flip,rotation]"),
        (":weights=/home/ann/w.pt,stages=2", ":weights=FILE,stages=2"),
        (":encoder.weights=ann.pt", ":encoder.weights=FILE"),
        (":weights='C:\\Users\\ann\\w.pt'", ":weights=FILE"),
        (":encoder=local-dir:ann", ":encoder=FILE"),
        (":weights=hf-hub:owner/name", ":weights=hf-hub:owner/name"),
        (":weights=none,decoder.weight=2", ":weights=none,decoder.weight=2"),
    ],
)
def test_public_name_has_overrides_and_no_path(overrides, expected):
    assert load_recipe(f"default{overrides}").public_name == f"default{expected}"


def test_recipes_lists_each_on_a_line_with_its_name_first(cli):
    names = [line.split()[0] for line in cli("recipes").out.splitlines()]
    assert names[0] == "default"
    assert {"i3d-fl-pkf", "mtms-tcn", "pkf"} <= set(names)
