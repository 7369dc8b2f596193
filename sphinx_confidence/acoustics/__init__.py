"""Model files, features, state likelihoods, Viterbi and the phone network. Arrays in, arrays out."""
