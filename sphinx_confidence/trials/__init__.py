"""Cached decodes, degradation, splits and labels, which evaluation and training share."""
