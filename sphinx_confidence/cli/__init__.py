"""The `sphinx-confidence` command."""
