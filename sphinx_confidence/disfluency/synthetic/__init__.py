"""Synthetic stuttering, made by editing fluent recordings: the data that the detectors are fitted and tested on."""
