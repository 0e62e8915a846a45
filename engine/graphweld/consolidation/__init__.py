"""From links to tables: clusters with stable ids, golden records by survivorship rules, and conflicts."""
