"""Pairwise F1 and whole-process time of `graphweld integrate` on tables: fresh, after a small change, and for many."""

import csv
import random
import tempfile
from collections import Counter, defaultdict
from math import comb
from pathlib import Path

from harness import (
    GRAPHWELD,
    create_parser,
    measure_command,
    print_header,
    print_row,
    read_cases,
    read_columns,
    read_lines,
)

CHANGED_FRACTION = 0.01  # a third each is inserted, deleted and edited
SOURCE_COUNTS = 5, 10, 20, 40
ROWS_PER_SOURCE = 1000
Table = list[list[str]]  # the header first; the first column is the key


def compute_pairwise_f1(clusters_path: Path, gold: dict[str, str]) -> float:
    rows = read_columns(clusters_path, "cluster_id", "entity")
    cells = [(cluster_id, gold[entity.rpartition("/")[2]]) for cluster_id, entity in rows]
    shared_count, predicted_count, expected_count = (
        sum(comb(size, 2) for size in Counter(groups).values()) for groups in (cells, *zip(*cells, strict=True))
    )
    return 2 * shared_count / (predicted_count + expected_count)


def measure_integration(tables: list[Table], gold: dict[str, str], directory: Path, *flags: str | Path) -> list[object]:
    """Return the F1 and the seconds."""
    paths = [directory / f"table{index}.csv" for index in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        with open(path, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(table)
    clusters_path = directory / "clusters.tsv"
    seconds, _ = measure_command(*GRAPHWELD, "integrate", *paths, "-q", "--clusters", clusters_path, *flags)
    return [compute_pairwise_f1(clusters_path, gold), f"{seconds:.1f}"]


def derive_versions(table: Table, rng: random.Random) -> tuple[Table, Table]:
    """Return an earlier and a later version of `table`. An edit drops a letter of the row's longest cell."""
    header, *rows = table
    earlier_rows = [header]
    later_rows = [header]
    for row in rows:
        change = rng.choice(["insert", "delete", "edit"]) if rng.random() < CHANGED_FRACTION else None
        if change != "insert":
            earlier_rows.append(row)
        if change == "edit":
            index = max(range(1, len(row)), key=lambda column_index: len(row[column_index]))
            position = rng.randrange(len(row[index]))
            row = [*row[:index], row[index][:position] + row[index][position + 1 :], *row[index + 1 :]]
        if change != "delete":
            later_rows.append(row)
    return earlier_rows, later_rows


def deal_records(table: Table, gold: dict[str, str], source_count: int) -> list[Table]:
    """Deal the records of whole entities to the sources, so that no source has two records of one entity."""
    header, *rows = table
    rng = random.Random(0)
    rows_by_entity = defaultdict(list)
    for row in rows:
        rows_by_entity[gold[row[0]]].append(row)
    tables: list[Table] = [[header] for _ in range(source_count)]
    for entity_rows in rng.sample(list(rows_by_entity.values()), len(rows_by_entity)):
        open_tables = [dealt for dealt in tables if len(dealt) <= ROWS_PER_SOURCE]
        for dealt, row in zip(rng.sample(open_tables, len(open_tables)), entity_rows, strict=False):
            dealt.append(row)
    return tables


def read_task(arguments: list[str], gold_path: Path) -> tuple[list[Table], dict[str, str]]:
    tables = [list(csv.reader(read_lines(path))) for path in arguments[1:]]
    return tables, dict(read_columns(gold_path, "key", "cluster_id"))


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    print_header(
        "Task", "F1", "Command (s)", "F1 after the change", "Into a store (s)", "F1 of the update", "Update (s)"
    )
    for name, (case,) in read_cases(arguments.data_directory / "integrate", arguments.prefix).items():
        tables, gold = read_task(case.arguments, case.gold_path)
        rng = random.Random(0)
        earlier, later = map(list, zip(*(derive_versions(table, rng) for table in tables), strict=True))
        with tempfile.TemporaryDirectory() as directory_name:
            directory = Path(directory_name)
            cells = measure_integration(tables, gold, directory)
            cells += measure_integration(later, gold, directory, "--store", directory / "fresh")
            measure_integration(earlier, gold, directory, "--store", directory / "updated")
            cells += measure_integration(later, gold, directory, "--store", directory / "updated")
        print_row(name, *cells)

    print_header("Sources", "F1", "Command (s)")
    for name, (case,) in read_cases(arguments.data_directory / "dedupe", arguments.prefix).items():
        if name == "historical-50k":
            (table,), gold = read_task(case.arguments, case.gold_path)
            for source_count in SOURCE_COUNTS:
                with tempfile.TemporaryDirectory() as directory_name:
                    tables = deal_records(table, gold, source_count)
                    print_row(source_count, *measure_integration(tables, gold, Path(directory_name)))


if __name__ == "__main__":
    main()
