"""Fitting a confidence model. Never imported by the decoding path."""
