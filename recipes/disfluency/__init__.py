"""Fits the disfluency model on synthetic stuttering, which is edited into fluent recordings."""
