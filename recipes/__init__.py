"""What rebuilds the shipped models. It is no part of the wheel."""
