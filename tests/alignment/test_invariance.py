"""Properties of `align` that hold for any generated table."""

import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from graphweld import align
from tests.alignment.records import add_typo, assign_ids, generate_contacts, get_linked_ids
from tests.support import generate_people

SEEDS = st.integers(0, 10_000)


def generate_tables(seed, source_count):
    """Return people, and noisy copies of some among other people. With `source_count` 1, they are one table."""
    rng = random.Random(seed)
    people = generate_contacts(160, seed)
    copies = [
        {column: value for column, value in person.items() if rng.random() < 0.7}
        | {"surname": add_typo(person["surname"], rng)}
        for person in people[:40]
    ]
    tables = [assign_ids(records, side)[0] for side, records in enumerate((people[:100], copies + people[100:]))]
    return tables if source_count == 2 else [tables[0] + tables[1]]


def add_serial_column(records, rng):
    numbers = rng.sample(range(1, len(records) + 1), len(records))
    return [record | {"row_number": number} for record, number in zip(records, numbers, strict=True)]


def add_constant_column(records, _):
    return [record | {"status": "Active"} for record in records]


def add_column_copy(records, rng):
    column = rng.choice(["first_name", "surname", "born", "street", "town", "phone"])
    return [record | {"backup": record.get(column)} for record in records]


def shuffle_rows(records, rng):
    return rng.sample(records, len(records))


@pytest.mark.parametrize("source_count", [1, 2])
@pytest.mark.parametrize("transform", [add_serial_column, add_constant_column, add_column_copy, shuffle_rows])
@settings(max_examples=4, phases=[Phase.generate])  # a smaller seed is no simpler
@given(seed=SEEDS)
def test_links_do_not_depend_on_uninformative_changes(source_count, transform, write_table, seed):
    def link_tables(tables):
        return get_linked_ids(align(*(write_table(f"table{side}", records) for side, records in enumerate(tables))))

    tables = generate_tables(seed, source_count)
    rng = random.Random(seed)
    expected = link_tables(tables)
    assert len(expected) > 30
    assert link_tables([transform(records, rng) for records in tables]) == expected


@pytest.mark.parametrize("generate_records", [generate_contacts, generate_people])
@settings(max_examples=6, phases=[Phase.generate])  # a smaller seed is no simpler
@given(seed=SEEDS, size=st.sampled_from([20, 150, 600]))
def test_sources_that_share_nobody_have_no_links(generate_records, write_table, seed, size):
    records = generate_records(2 * size, seed)
    numbered = [{"id": index % size + 1} | record for index, record in enumerate(records)]
    assert not align(write_table("left", numbered[:size]), write_table("right", numbered[size:])).asserted
