"""The hook: the only code that touches a live PocketSphinx decoder."""
