"""All code that touches a live PocketSphinx decoder."""
