"""Process pools, Dask and progress."""
