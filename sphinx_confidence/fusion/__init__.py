"""Sugeno inference, the paper's rules, verdicts, and the model file."""
