"""Training the spelling model, which guesses phones from letters and letters from phones."""
