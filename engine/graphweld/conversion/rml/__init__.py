"""The RML and R2RML processor."""
