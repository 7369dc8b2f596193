"""Many recordings: the inputs, the destinations and the ledger."""
