"""Many recordings on many cores: inputs, jobs, pools, destinations and the resume log."""
