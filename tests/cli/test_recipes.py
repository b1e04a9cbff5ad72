import phaseline


def test_python_call_and_command_list_the_same_recipes(cli):
    listed = [line.split()[0] for line in cli("recipes").out.splitlines()]
    assert [recipe.name for recipe in phaseline.recipes()] == listed
    assert listed[0] == "default"


def test_compare_takes_the_default_recipe_unless_given_one(cli, monkeypatch, tmp_path):
    def raise_with_recipes(data, recipes, **options):
        raise phaseline.PhaselineError(f"asked for {recipes}")

    monkeypatch.setattr("phaseline.evaluation.compare.compare", raise_with_recipes)
    assert "asked for ['default']" in cli("compare", tmp_path, "--out", tmp_path / "out").err
