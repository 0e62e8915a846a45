"""What a few review decisions gain where the sources overlap in part. The gold standard makes the decisions.

`align` runs again after each batch. The figures marked "undecided" leave the decided pairs out of the links and of the
gold standard, so they show only what the decisions taught about the other pairs.
"""

import graphweld
from graphweld import Statement
from harness import create_parser, print_header, print_row
from link_tasks import LinkTask, read_link_tasks


def decide_batch(engine: graphweld.Engine, task: LinkTask, size: int) -> list[Statement]:
    """Decide the first `size` questions that the gold standard can answer, and return their links."""
    limit = size
    while True:
        items = engine.review(limit)
        links = [item.statement for item in items if task.gold.get_label(item.statement) is not None][:size]
        if len(links) == size or len(items) < limit:
            break
        limit *= 2
    for link in links:
        record_decision = engine.accept if task.gold.get_label(link) else engine.reject
        record_decision(link.subject, link.object)
    return links


def compute_undecided_f1(task: LinkTask, undecided_links: list[Statement], accepted_count: int) -> float:
    labels = [label for _, label in task.label_confidences(undecided_links)]
    return 2 * sum(labels) / max(len(labels) + task.gold.pair_count - accepted_count, 1)


def benchmark_task(task: LinkTask, decision_count: int, batch_size: int) -> None:
    decided_links: list[Statement] = []
    with graphweld.Engine(progress=False) as engine:
        initial_links = final_links = task.run_align(engine).asserted
        for start in range(0, decision_count, batch_size):
            decided_links += decide_batch(engine, task, min(batch_size, decision_count - start))
            final_links = task.run_align(engine).asserted

    decided_triples = {link.triple for link in decided_links}
    undecided_links = [link for link in final_links if link.triple not in decided_triples]
    accepted_count = sum(label for _, label in task.label_confidences(decided_links))
    print_row(
        task.name,
        len(decided_links),
        accepted_count,
        task.gold.compute_f1(initial_links),
        task.gold.compute_f1(final_links),
        compute_undecided_f1(task, undecided_links, accepted_count),
        task.compute_calibration_error(initial_links),
        task.compute_calibration_error(undecided_links),
        len(task.label_confidences(undecided_links)),
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--decisions", type=int, default=30, metavar="N", help="default: %(default)s")
    parser.add_argument("--batch-size", type=int, default=10, metavar="N", help="default: %(default)s")
    arguments = parser.parse_args()
    if min(arguments.decisions, arguments.batch_size) < 1:
        parser.error("--decisions and --batch-size must be at least 1")
    tasks = read_link_tasks(arguments.data_directory, ["overlap"], arguments.prefix)
    print_header(
        *("Task", "Decisions", "Accepted", "F1 before", "F1 after", "F1 after, undecided"),
        *("Calibration error before", "… after, undecided", "Undecided links"),
    )
    for task in tasks:
        benchmark_task(task, arguments.decisions, arguments.batch_size)


if __name__ == "__main__":
    main()
