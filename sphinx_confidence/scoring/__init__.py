"""Evidence to records. Every verdict is decided here."""
