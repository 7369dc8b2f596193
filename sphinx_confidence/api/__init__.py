"""One call for each job: `transcribe`, `align` and `Listener`."""
