"""Aligns generated graphs of 100,000 and 1,000,000 entities, and adds 30 records to the smaller in a store."""

import argparse
import tempfile
from pathlib import Path

import generate
from harness import GRAPHWELD, compute_f1, measure_command, print_header, print_row, read_columns

ADDED_RECORD_COUNT = 30
FIRST_ADDED_INDEX = 60_000  # among the works


def benchmark_alignment(dataset_directory: Path, job: str, left_path: Path, *flags: str | Path) -> None:
    """F1 counts every link, also those between entities that have no counterpart."""
    links_path = dataset_directory / "links.tsv"
    right_path = dataset_directory / "right.nt"
    seconds, peak_gib = measure_command(*GRAPHWELD, "align", "-q", left_path, right_path, "-o", links_path, *flags)
    predicted = set(read_columns(links_path, "subject", "object"))
    expected = set(read_columns(dataset_directory / "gold.tsv", "subject", "object"))
    entity_count = int(dataset_directory.name)
    print_row(f"{entity_count:,}", job, compute_f1(predicted, expected), f"{seconds:.0f}", f"{peak_gib:.1f}")


def main(directory: Path) -> None:
    print_header("Entities a side", "Job", "F1", "Command (s)", "GiB")
    for entity_count in (100_000, 1_000_000):
        dataset_directory = directory / str(entity_count)
        if not (dataset_directory / "unmatched.tsv").exists():
            generate.write_dataset(dataset_directory, entity_count)
        benchmark_alignment(dataset_directory, "In memory", dataset_directory / "left.nt")

    dataset_directory = directory / "100000"
    lines = (dataset_directory / "left.nt").read_text().splitlines(keepends=True)
    subjects = [line.split()[0] for line in lines if generate.RDFS_LABEL in line]
    added_subjects = tuple(subjects[FIRST_ADDED_INDEX : FIRST_ADDED_INDEX + ADDED_RECORD_COUNT])
    jobs = {"Into a store on disk": added_subjects, f"… again, with {ADDED_RECORD_COUNT} records added": ()}
    with tempfile.TemporaryDirectory() as temporary_directory:
        left_path = Path(temporary_directory, "left.nt")
        for job, omitted_subjects in jobs.items():
            left_path.write_text("".join(line for line in lines if not line.startswith(omitted_subjects)))
            benchmark_alignment(dataset_directory, job, left_path, "--store", Path(temporary_directory, "store"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for the generated files, which take 1.5 GB and are reused")
    main(parser.parse_args().directory)
