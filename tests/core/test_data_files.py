"""Invalid recipe and procedure files get one line that names the key as the file spells it."""

import unicodedata

import pytest

from phaseline import PhaselineError
from phaseline.core.procedure import load_procedure
from phaseline.core.recipe import load_recipe

LEVEL = '[[levels]]\nname = "phase"\n'


@pytest.mark.parametrize("load", [load_procedure, load_recipe])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a = " + "[" * 20_000, "nested too deeply"),
        ("a = " + "{b = " * 20_000, "nested too deeply"),
        ("a." * 20_000 + "a = 1", "nested too deeply"),
        ("a." * 900 + "a = 1", "no setting 'a'"),
        ("# comment\n" * 60_000, "the limit"),
        ("", "is empty"),
    ],
    ids=["arrays", "tables", "dotted key", "long dotted key", "too large", "empty"],
)
def test_a_malformed_file_is_refused(tmp_path, load, content, cause):
    (path := tmp_path / "file.toml").write_text(content)
    with pytest.raises(PhaselineError, match=cause):
        load(path)


@pytest.mark.parametrize(
    ("load", "content", "expected"),
    [
        (load_recipe, '[temporal]\nlayers = "x"', "temporal.layers should be an integer or 'auto'; got 'x'"),
        (load_recipe, '[decoder]\nkind = "pkf"\nmu = 7', "decoder.mu should be less than 1; got 7"),
        (load_recipe, "[decoder]\nmu = 0.1", "decoder.kind is missing"),
        (load_recipe, "temporal = 3", "temporal should be a table; got 3"),
        (load_recipe, "extends = [1]", "extends should be a recipe's name"),
        (load_procedure, LEVEL + 'lables = ["a"]', "there is no setting 'levels[1].lables'"),
        (load_procedure, LEVEL + 'labels = ["a", 2]', "levels[1].labels[2] should be text in quotes; got 2"),
        (load_procedure, LEVEL, "levels[1].labels is missing"),
    ],
)
def test_an_invalid_value_is_named_by_its_key(tmp_path, load, content, expected):
    (path := tmp_path / "file.toml").write_text(content)
    with pytest.raises(PhaselineError) as error:
        load(path)
    assert str(error.value).startswith(f"{path}: {expected}")


def test_a_deep_override_or_chain_of_recipes_is_refused(tmp_path):
    with pytest.raises(PhaselineError, match="nested too deeply"):
        load_recipe("default:copies=" + "[" * 3000 + "]" * 3000)
    for index in range(40):
        (tmp_path / f"{index}.toml").write_text(f'extends = "{index + 1}.toml"')
    with pytest.raises(PhaselineError, match="more than 32 recipes"):
        load_recipe(tmp_path / "0.toml")


def test_unicode_forms_and_no_break_spaces_do_not_matter(tmp_path):
    content = (
        f'{LEVEL}labels =\N{NO-BREAK SPACE}["{unicodedata.normalize("NFD", "Accès")}"]\ncritical = ["Accès"]'
    )
    (path := tmp_path / "file.toml").write_text(content, encoding="utf-8")
    assert load_procedure(path).levels[0].labels == ("Accès",)
