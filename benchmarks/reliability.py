"""One reliability diagram over all tasks of `align`, and the table of its bins.

It covers the asserted links and the review candidates. Besides the pooled links, it shows the mean over the tasks,
which the largest ones do not dominate.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import graphweld
from graphweld.results.evaluation import CalibrationBin, compute_calibration_bins
from graphweld.runtime import svg
from harness import create_parser, print_header, print_row
from link_tasks import read_link_tasks

TASK_KINDS = "align", "overlap", "dedupe", "link"
MIN_BIN_SIZE = 10  # a task with fewer links in a bin is neither drawn nor averaged there
PLOT_SIZE = 420  # pixels
MARGIN = 60
TICKS = 0, 0.2, 0.4, 0.6, 0.8, 1

Bins = dict[float, CalibrationBin]  # by lower edge


def average_bins(task_bins: Iterable[Bins]) -> Bins:
    """Weight the tasks equally. The `statement_count` of each returned bin is its number of tasks."""
    entries_by_edge: dict[float, list[CalibrationBin]] = {}
    for bins in task_bins:
        for edge, entry in bins.items():
            entries_by_edge.setdefault(edge, []).append(entry)
    return {
        edge: CalibrationBin(
            len(entries), fmean(entry.mean_confidence for entry in entries), fmean(entry.precision for entry in entries)
        )
        for edge, entries in sorted(entries_by_edge.items())
    }


def get_position(confidence: float, precision: float) -> svg.Point:
    return MARGIN + confidence * PLOT_SIZE, MARGIN + (1 - precision) * PLOT_SIZE


def draw_line(points: Iterable[tuple[float, float]], colour: str, style: str) -> str:
    coordinates = " ".join("{:.1f},{:.1f}".format(*get_position(*point)) for point in points)
    return f'<polyline points="{coordinates}" fill="none" stroke="{colour}" {style}/>'


def draw_marker(entry: CalibrationBin, radius: float, colour: str, opacity: float) -> str:
    x, y = get_position(entry.mean_confidence, entry.precision)
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}" fill="{colour}" opacity="{opacity}"/>'


def draw_axes() -> list[str]:
    centre = MARGIN + PLOT_SIZE / 2
    elements = [
        draw_line([(0, 0), (1, 1)], svg.GREY, 'stroke-dasharray="4"'),
        svg.draw_text(centre, MARGIN + PLOT_SIZE + 42, "Mean confidence", "black", 13),
        f'<g transform="rotate(-90)">{svg.draw_text(-centre, 20, "Proportion of true links", "black", 13)}</g>',
    ]
    for tick in TICKS:
        x, y = get_position(tick, tick)
        elements += [
            draw_line([(tick, 0), (tick, 1)], svg.GREY, 'opacity="0.25"'),
            draw_line([(0, tick), (1, tick)], svg.GREY, 'opacity="0.25"'),
            svg.draw_text(x, MARGIN + PLOT_SIZE + 18, f"{tick:g}", svg.GREY),
            svg.draw_text(MARGIN - 18, y + 4, f"{tick:g}", svg.GREY),
        ]
    return elements


def draw_diagram(task_bins: list[Bins], pooled_bins: Bins, mean_bins: Bins) -> str:
    elements = draw_axes()
    for bins in task_bins:
        elements += [
            draw_marker(entry, 1 + math.log10(entry.statement_count), svg.GREY, 0.35) for entry in bins.values()
        ]
    for bins, colour in ((pooled_bins, svg.BLUE), (mean_bins, svg.RED)):
        points = [(entry.mean_confidence, entry.precision) for entry in bins.values()]
        elements.append(draw_line(points, colour, 'stroke-width="2"'))
        elements += [draw_marker(entry, 3.5, colour, 1) for entry in bins.values()]
    legend = ("All links", svg.BLUE), (f"Mean of {len(task_bins)} tasks", svg.RED), ("One task's bin", svg.GREY)
    for index, (label, colour) in enumerate(legend):
        elements.append(svg.draw_text(MARGIN + (index + 0.5) * PLOT_SIZE / len(legend), MARGIN - 20, label, colour, 13))
    return svg.render_document(PLOT_SIZE + 2 * MARGIN, PLOT_SIZE + 2 * MARGIN, elements)


def print_bins(pooled_bins: Bins, mean_bins: Bins) -> None:
    print_header("Confidence from", "Links", "Mean confidence", "True", "Tasks", "Their mean confidence", "… and true")
    for edge, pooled_bin in pooled_bins.items():
        print_row(f"{edge:g}", *pooled_bin, *mean_bins.get(edge, (0, "", "")))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("-o", "--output", type=Path, default="reliability.svg", help="default: %(default)s")
    arguments = parser.parse_args()
    if arguments.output.suffix != ".svg" or not arguments.output.parent.is_dir():
        parser.error(f"--output must be an .svg file in an existing directory; got {arguments.output}")
    tasks = read_link_tasks(arguments.data_directory, TASK_KINDS, arguments.prefix)
    pooled_confidences = []
    task_bins = []
    print_header("Task", "F1", "Calibration error of the asserted links")
    for task in tasks:
        with graphweld.Engine(progress=False, keep_runs=False) as engine:
            result = task.run_align(engine)
        print_row(task.name, task.gold.compute_f1(result), task.compute_calibration_error(result))
        labelled_confidences = task.label_confidences([*result, *result.review])
        pooled_confidences += labelled_confidences
        bins = compute_calibration_bins(labelled_confidences)
        task_bins.append({edge: entry for edge, entry in bins.items() if entry.statement_count >= MIN_BIN_SIZE})
    pooled_bins = compute_calibration_bins(pooled_confidences)
    mean_bins = average_bins(task_bins)
    print_bins(pooled_bins, mean_bins)
    arguments.output.write_text(draw_diagram(task_bins, pooled_bins, mean_bins), encoding="utf-8")


if __name__ == "__main__":
    main()
