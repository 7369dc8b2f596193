"""One reader for each kind of manifest. `formats.manifest` chooses among them."""
