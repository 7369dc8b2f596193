"""The second search: word graphs, the search through them on the network's scores, and its lattices."""
