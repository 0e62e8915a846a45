"""Embeddings, rule mining, rankers and probabilistic soft logic."""
