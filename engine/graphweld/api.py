"""Each task as one function call, on a temporary `Engine`.

With `store`, the sources and the result are kept in that directory. `cluster` is that of `Engine`.
"""

from typing import TYPE_CHECKING, Any

from graphweld.consolidation.table_files import OUTPUT_NAMES, check_distinct_outputs
from graphweld.engine import Engine, create_single_task_engine
from graphweld.errors import InputError
from graphweld.results.result import Result
from graphweld.runtime.files import PathLike, check_output_path, is_path

if TYPE_CHECKING:
    from graphweld.conversion.task import ConversionResult
    from graphweld.semantic_modeling.proposal import Proposal


def align(
    left: Any, right: Any = None, *, store: PathLike | None = None, cluster: str | None = None, **options: Any
) -> Result:
    """Find the entities that are the same in two graphs, or the duplicates in one. See `Engine.align`."""
    with create_single_task_engine(store, cluster_address=cluster) as engine:
        return engine.align(left, right, **options)


def match(
    left: Any, right: Any, *, store: PathLike | None = None, cluster: str | None = None, **options: Any
) -> Result:
    """Find the classes, properties and concepts that are the same in two graphs. See `Engine.match`."""
    with create_single_task_engine(store, cluster_address=cluster) as engine:
        return engine.match(left, right, **options)


def type(graph: Any, *, store: PathLike | None = None, cluster: str | None = None, **options: Any) -> Result:
    """Predict the classes of a graph's entities. See `Engine.type`."""
    with create_single_task_engine(store, cluster_address=cluster) as engine:
        return engine.type(graph, **options)


def complete(graph: Any, *, store: PathLike | None = None, cluster: str | None = None, **options: Any) -> Result:
    """Predict the facts that a graph lacks. With `store`, the model is kept too. See `Engine.complete`."""
    with create_single_task_engine(store, cluster_address=cluster) as engine:
        return engine.complete(graph, **options)


def relate(graph: Any, *, store: PathLike | None = None, cluster: str | None = None, **options: Any) -> Result:
    """Predict the relation of each of some `pairs` of entities. See `Engine.relate`."""
    with create_single_task_engine(store, cluster_address=cluster) as engine:
        return engine.relate(graph, **options)


def link(
    table: Any, graph: Any, *, store: PathLike | None = None, cluster: str | None = None, **options: Any
) -> Result:
    """Link the cells of a table's `column` to the entities of a graph. See `Engine.link`."""
    with create_single_task_engine(store, cluster_address=cluster) as engine:
        return engine.link(table, graph, **options)


def integrate(
    *sources: Any,
    store: PathLike | None = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    cluster: str | None = None,
    **options: Any,
) -> Result:
    """Merge two or more sources into one graph, in a `store`, an `output` or both. See `Engine.integrate`."""
    for target in filter(None, (output, report)):
        check_output_path(target, filter(is_path, sources))
    check_distinct_outputs([output, report, *map(options.get, OUTPUT_NAMES)])
    with create_single_task_engine(store, cluster_address=cluster) as engine:
        result = engine.integrate(*sources, **options)
        if output:
            engine.export(output, merged=True)
        if report:
            engine.report(report)
    # Scoring further pairs would need the open store.
    return Result(result, review=result.review, run=result.run, context=result.context)


def model(table: Any, *, store: PathLike | None = None, **options: Any) -> "Proposal":
    """Propose a semantic model for a table. With `store`, its graphs are training data. See `Engine.model`."""
    with Engine(store, read_only=store is not None) as engine:
        return engine.model(table, **options)


def convert(
    table: Any = None, *, store: PathLike | None = None, cluster: str | None = None, **options: Any
) -> "ConversionResult":
    """Run a `mapping`, to an `output` or into a `store`. See `Engine.convert`."""
    if (store is None) == (options.get("output") is None):
        raise InputError(f"Give exactly one of `output` and `store`; got output={options.get('output')!r}, {store=}.")
    with Engine(store, cluster=cluster) as engine:
        return engine.convert(table, **options)
