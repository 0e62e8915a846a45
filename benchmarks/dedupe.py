"""Pairwise F1 and whole-process time of `graphweld align` on the duplicates of one table, with Splink beside it."""

import tempfile
from pathlib import Path

import graphweld
from graphweld.rdf.vocabulary import SAME_AS
from harness import GRAPHWELD, create_parser, measure_command, print_header, print_row, read_columns
from link_tasks import LinkTask, read_link_tasks

# Splink has no default threshold; its quick start clusters at 0.95. The best of these is chosen by the gold standard.
SPLINK_THRESHOLDS = 0.5, 0.8, 0.9, 0.95, 0.99, 0.999
GRAPHWELD_COLUMNS = "F1", "Calibration error", "Command (s)"
SPLINK_COLUMNS = "Splink's F1 at 0.5", "… at 0.95", "… at best", "Its calibration error", "Its command (s)"


def benchmark_graphweld(task: LinkTask, links_path: Path) -> list[object]:
    seconds, _ = measure_command(*GRAPHWELD, *task.case.arguments, "-q", "-o", links_path)
    links = graphweld.read_result(links_path).asserted
    return [task.gold.compute_f1(links), task.compute_calibration_error(links), f"{seconds:.1f}"]


def benchmark_splink(task: LinkTask, links_path: Path, interpreter: str) -> list[object]:
    script = Path(__file__).with_name("splink_dedupe_peer.py")
    seconds, _ = measure_command(interpreter, script, task.case.directory.name, *task.case.sources, links_path)
    links = [
        graphweld.Statement(left_key, SAME_AS, right_key, float(confidence))
        for left_key, right_key, confidence in read_columns(links_path, "subject", "object", "confidence")
    ]
    f1_by_threshold = {
        threshold: task.gold.compute_f1(link for link in links if link.confidence >= threshold)
        for threshold in SPLINK_THRESHOLDS
    }
    best_threshold = max(f1_by_threshold, key=f1_by_threshold.__getitem__)
    best_cell = f"{f1_by_threshold[best_threshold]:.3f} at {best_threshold}"
    f1_cells = f1_by_threshold[0.5], f1_by_threshold[0.95], best_cell
    return [*f1_cells, task.compute_calibration_error(links), f"{seconds:.1f}"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--splink", metavar="PYTHON", help="an interpreter that has splink and pandas")
    arguments = parser.parse_args()
    tasks = read_link_tasks(arguments.data_directory, ["dedupe"], arguments.prefix)
    print_header("Task", *GRAPHWELD_COLUMNS, *(SPLINK_COLUMNS if arguments.splink else ()))
    with tempfile.TemporaryDirectory() as output_directory:
        links_path = Path(output_directory, "links.tsv")
        for task in tasks:
            cells = benchmark_graphweld(task, links_path)
            if arguments.splink:
                cells += benchmark_splink(task, links_path, arguments.splink)
            print_row(task.name, *cells)


if __name__ == "__main__":
    main()
