"""Candidate pairs, blocking, assignment and link selection."""
