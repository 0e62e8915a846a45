"""The record lookup model."""
