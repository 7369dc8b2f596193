"""A module for each kind of manifest, which reads it and writes subsets. `formats.manifest` chooses among them."""
