"""Evidence about each word: the paper's measures, and those of the network, lattice and context."""
