"""The `graphweld` command."""
