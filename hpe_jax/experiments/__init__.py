"""Whole runs: a config in, a run folder out."""
