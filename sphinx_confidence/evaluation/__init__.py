"""Measuring confidences against transcripts. Never imported by the decoding path."""
