"""From measures to confidences and verdicts: the fuzzy inference systems, their model file, and the scorer."""
