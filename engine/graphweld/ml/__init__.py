"""The model contract and shared numerics."""
