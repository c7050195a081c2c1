"""Poses from photos, videos and cameras. It imports neither training nor TFDS."""
