"""Written text to words, numbers to readings, and words to phones."""
