"""Head-pose estimation in JAX."""
