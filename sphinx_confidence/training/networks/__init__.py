"""Training the phone networks, with PyTorch."""
