"""Model-made labels: whole rotations from landmarks, with or without a teacher."""
