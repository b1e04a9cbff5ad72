"""One module per subcommand. Each defines `run_command`, and imports slow dependencies inside it."""
