"""Plots and HTML, drawn from the records of a run folder alone."""
