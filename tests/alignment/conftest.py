import csv
import random

import pytest

from graphweld import align


@pytest.fixture
def align_turtle(write_file):
    """Align one or two Turtle documents, as the sources a and b."""
    return lambda *documents, **options: align(*map(write_file, ("a.ttl", "b.ttl"), documents), **options)


@pytest.fixture(scope="session")
def write_table(tmp_path_factory):
    """Write records as a CSV file, in an order that depends on `seed`. A record's `id` ends its IRI."""

    def write_records(name, records, seed=0):
        path = tmp_path_factory.mktemp("table") / f"{name}.csv"
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(column for record in records for column in record)))
            writer.writeheader()
            writer.writerows(random.Random(seed).sample(records, len(records)))
        return path

    return write_records
