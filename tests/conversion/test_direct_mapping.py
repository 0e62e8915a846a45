"""Tables as the input of a task."""

import random

from tests.support import generate_people
from tests.tables.support import create_workbook, format_csv


def number_records(records):
    """Return a header and rows whose first column, Id, is the row index."""
    header = [name.title() for name in ("id", *records[0])]
    return [header, *([row_index, *record.values()] for row_index, record in enumerate(records))]


def test_align_links_rows_by_their_values_and_not_by_serial_numbers(write_file, run_cli):
    people = generate_people(300)
    left_people = people[:200]
    right_people = random.Random(0).sample(people[100:], 200)
    left_path = write_file("customers.csv", format_csv(number_records(left_people)))
    right_path = write_file("crm.xlsx", create_workbook(crm=number_records(right_people)))
    output, _ = run_cli("align", left_path, right_path)
    links = [line.split("\t") for line in output.splitlines()[1:]]
    actual = {(subject.rpartition("/")[2], object_.rpartition("/")[2]) for subject, _, object_, *_ in links}
    expected = {
        (str(left_index), str(right_people.index(person)))
        for left_index, person in enumerate(left_people)
        if person in right_people
    }
    assert actual == expected
    assert "http://graphweld.example/customers/row/150\t" in output
