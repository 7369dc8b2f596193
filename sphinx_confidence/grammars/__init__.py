"""JSGF and FSG grammars. We read them ourselves, because the form that PocketSphinx keeps has no tags."""
