"""Learning a Sugeno system from labelled rows: outliers, input selection, clustering and tuning."""
