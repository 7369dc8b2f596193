"""The phone networks, in numpy."""
