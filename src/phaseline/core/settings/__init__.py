"""The settings of each component that a recipe specifies."""
