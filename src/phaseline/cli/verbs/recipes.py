def run_command() -> None:
    """List the built-in recipes."""
    from phaseline.core.recipe import recipes

    built_in_recipes = recipes()
    width = max(len(recipe.name) for recipe in built_in_recipes)
    for recipe in built_in_recipes:
        print(f"{recipe.name:{width}}  {recipe.description}")
