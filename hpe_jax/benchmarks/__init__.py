"""Throughput, latency and profiles of the functions that `train` and `evaluate` dispatch."""
