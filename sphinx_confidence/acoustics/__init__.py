"""The acoustic model, its features and alignments, and the phone networks. Arrays in, arrays out."""
