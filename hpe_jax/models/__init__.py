"""Networks, their fast layers, and saved models."""
