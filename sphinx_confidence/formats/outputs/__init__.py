"""One writer for each output format. `formats.writers` lists them."""
