"""The neural aligners and their ablations, by the papers' protocol: 30% seeds, and only the test entities ranked."""

import tempfile
from pathlib import Path

import graphweld
from align import score_links, score_ranking
from harness import GRAPHWELD, Case, create_parser, measure_command, print_header, print_row, read_cases

UNPUBLISHED_COMPONENTS = ["bootstrapping"]  # in neither paper
# The method of each variant, and the components that it disables.
VARIANTS = {
    "drg-esgcn": ("drg-esgcn", []),
    "DRG+ESGCN": ("drg-esgcn", UNPUBLISHED_COMPONENTS),
    "ESGCN": ("drg-esgcn", [*UNPUBLISHED_COMPONENTS, "dual-graph"]),
    "DRGCN": ("drg-esgcn", [*UNPUBLISHED_COMPONENTS, "screening"]),
    "NMN": ("drg-esgcn", [*UNPUBLISHED_COMPONENTS, "dual-graph", "screening"]),
    "DRG+ESGNN": ("drg-esgcn", [*UNPUBLISHED_COMPONENTS, "highway"]),
    "no-anchors": ("drg-esgcn", [*UNPUBLISHED_COMPONENTS, "anchors"]),
    "ntn": ("ntn", []),
    "NtnEA": ("ntn", UNPUBLISHED_COMPONENTS),
    "no-tensor": ("ntn", [*UNPUBLISHED_COMPONENTS, "tensor"]),
    "from-noise": ("ntn", [*UNPUBLISHED_COMPONENTS, "anchors"]),
}
TASKS_BY_METHOD = {
    "drg-esgcn": ("dbp15k-zh-en", "dbp15k-fr-en"),
    "ntn": ("dbp15k-zh-en-structure", "dbp15k-fr-en-structure"),
}


def benchmark_variant(variant: str, case: Case) -> None:
    method, disabled_components = VARIANTS[variant]
    flags = [f"--method={method}", "--top-k=20", *(f"--without={component}" for component in disabled_components)]
    with tempfile.TemporaryDirectory() as output_directory:
        output_path = Path(output_directory, "ranks.tsv")
        seconds, peak_gib = measure_command(*GRAPHWELD, *case.arguments, "-q", *flags, "-o", output_path)
        result = graphweld.read_result(output_path)
    ranking = score_ranking(result, case)
    links = score_links(result.asserted, case)
    scores = ranking.hits_at_1, ranking.hits_at_10, ranking.mrr, links.f1, links.calibration_error
    print_row(case.directory.name, variant, *scores, round(seconds), f"{peak_gib:.1f}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    cases_by_task = read_cases(arguments.data_directory / "align", arguments.prefix)
    print_header("Task", "Variant", "Hits@1", "Hits@10", "MRR", "F1", "Calibration error", "Command (s)", "GiB")
    for variant in arguments.variants:
        method, _ = VARIANTS[variant]
        for task_name in TASKS_BY_METHOD[method]:
            for case in cases_by_task.get(task_name, ()):
                benchmark_variant(variant, case)


if __name__ == "__main__":
    main()
