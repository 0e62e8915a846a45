"""Readers for tabular sources: delimited text, Excel, JSON, XML, Parquet, data frames and SQL databases."""
