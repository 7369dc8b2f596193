"""The `sphinx-confidence` command: one module for each subcommand."""
