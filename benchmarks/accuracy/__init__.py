"""The accuracy tasks, by search mode. They label and score with jiwer and scikit-learn, not with the package."""
