"""Karma's worksheet commands and transforms."""
