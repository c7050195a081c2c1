"""Recipes, optimisers and the training loop. Takes arrays, and needs no TFDS."""
