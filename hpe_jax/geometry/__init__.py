"""Rotations, boxes and crops."""
