"""The second search, on the network's scores: under a grammar, through a text, and in dictation."""
