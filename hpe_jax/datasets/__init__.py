"""Data sets: TFDS builders, their cache as arrays, and protocols."""
