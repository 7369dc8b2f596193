"""Plugins for voice assistants. Each needs the extra of its own name."""
