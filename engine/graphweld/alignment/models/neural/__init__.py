"""Embedding-based aligners, built on torch. They plug into the aligner through `EmbeddingFeatures`.

All random numbers come from NumPy, so they are the same on every device. The names of trainable tensors are the keys
of stored checkpoints, and never change.
"""
