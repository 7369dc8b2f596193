"""Cached trials and their labels, which training shares, and the metrics and reports on them."""
