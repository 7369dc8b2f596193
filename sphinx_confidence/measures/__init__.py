"""Evidence about each word: the paper's measures, and those of the network, the lattice and the context."""
