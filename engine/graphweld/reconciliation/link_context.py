"""Reads the sources of a job of `link` into a `LinkProblem`."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from graphweld.features.property_names import PropertyNames
from graphweld.features.sparql_frames import encode_ids
from graphweld.features.term_resolver import TermResolver
from graphweld.linkage.models.pairs import Pairs
from graphweld.ml import sparse
from graphweld.rdf.vocabulary import LABEL_PROPERTY_NAMES, RDF_TYPE
from graphweld.reconciliation.cells import TableCells, drop_placeholders, read_cells
from graphweld.reconciliation.columns import LinkedColumn, resolve_column
from graphweld.reconciliation.features import EntityCatalogue, extract_catalogue, index_names, normalize_values
from graphweld.reconciliation.models.column_linker import LinkProblem
from graphweld.reconciliation.models.record_lookup import VALUE_COLUMNS
from graphweld.reconciliation.name_properties import NameProperties, choose_name_properties
from graphweld.reconciliation.options import LinkOptions
from graphweld.runtime.parallel import run_in_threads
from graphweld.tasks.job import Job

_VALUE_KEY = ["normalized", "kind"]


@dataclass
class LinkContext:
    """The `problem` of a job, and what is needed to translate its solution into statements.

    `problem.steps` and `problem.mention_values` also have the column `text`.
    """

    job: Job[LinkOptions]
    column: LinkedColumn
    cells: TableCells
    catalogue: EntityCatalogue
    eligible_mask: np.ndarray  # the terms that are entities of the requested classes
    name_properties: NameProperties
    column_paths: pl.Series  # of the ids in `problem.mention_values`
    decisions: dict[tuple[str, int], bool]  # by row IRI and term
    problem: LinkProblem


def load_link_context(job: Job[LinkOptions]) -> LinkContext:
    """Raises InputError for an unknown column, class or property."""
    options = job.options
    table = job.sources[0]
    graph = job.sources[-1]
    column = resolve_column(job.store, table, options)
    ignored = [PropertyNames(job.store, job.sources).resolve_name("ignore", name) for name in options.ignore]
    name_iris = [
        iri
        for name in options.name_properties
        for iri in PropertyNames(job.store, [graph]).resolve_name("name_properties", name).iris_by_source[0]
    ]
    job.report_progress("Extracting features")
    ignored_columns = [iri for selection in ignored for iri in selection.iris_by_source[0]]
    cells, catalogue = run_in_threads(
        [
            partial(read_cells, job.store, table.graph, column, ignored_columns),
            partial(extract_catalogue, job.store, [graph.graph], includes_blank_nodes=True),
        ]
    )
    ignored_ids = _find_terms(catalogue, [iri for selection in ignored for iri in selection.iris_by_source[-1]])
    values = catalogue.records.values.with_columns(path="property").filter(~pl.col("property").is_in(ignored_ids))
    values = drop_placeholders(values)
    eligible_mask = _find_eligible_terms(catalogue, options)
    distinct_cells = cells.mentions["normalized"].unique().sort()
    column_property_ids = _find_terms(catalogue, [column.iri] if table == graph else [])
    literals = values.filter(pl.col("object").is_null(), ~pl.col("property").is_in(column_property_ids))
    names, name_properties = _collect_names(
        catalogue, eligible_mask, distinct_cells, literals, _find_terms(catalogue, name_iris)
    )
    if table == graph and column.name.lower() in LABEL_PROPERTY_NAMES:  # a cell is no name of its own row
        row_cells = cells.mentions.select("normalized", term=encode_ids(cells.mentions["row"], catalogue.iris))
        names = names.join(row_cells, ["term", "normalized"], "anti", maintain_order="left")

    mentions = cells.mentions.select("row").with_row_index("mention").cast({"mention": pl.Int32})
    column_paths = cells.row_values["path"].unique().sort()
    row_values = normalize_values(cells.row_values).filter(pl.col("normalized") != "")
    row_values = row_values.with_columns(column=encode_ids(row_values["path"], column_paths))
    values = values.filter((pl.col("normalized") != "") | pl.col("object").is_not_null())
    distinct_values = pl.concat([row_values.select(VALUE_COLUMNS), values.select(VALUE_COLUMNS)]).sort(pl.all())
    distinct_values = distinct_values.filter(pl.col("normalized") != "")
    distinct_values = distinct_values.unique(_VALUE_KEY, keep="first", maintain_order=True)
    value_ids = distinct_values.select(*_VALUE_KEY, value=pl.int_range(pl.len(), dtype=pl.Int32))
    mention_values = mentions.join(row_values.join(value_ids, _VALUE_KEY), "row")
    decisions = _read_decisions(job, column, catalogue)
    problem = LinkProblem(
        reference=catalogue.records._replace(names=names),
        steps=_list_steps(catalogue, values.join(value_ids, _VALUE_KEY, "left", maintain_order="left")),
        values=distinct_values,
        cells=distinct_cells,
        mention_cells=encode_ids(cells.mentions["normalized"], distinct_cells).to_numpy(),
        mention_values=mention_values.select("mention", "column", "value", "text").sort(pl.all()),
        decisions=_encode_decisions(decisions, mentions),
    )
    return LinkContext(job, column, cells, catalogue, eligible_mask, name_properties, column_paths, decisions, problem)


def _find_terms(catalogue: EntityCatalogue, iris: list[str]) -> list[int]:
    return catalogue.iris.is_in(iris).arg_true().to_list()


def _find_eligible_terms(catalogue: EntityCatalogue, options: LinkOptions) -> np.ndarray:
    if not options.classes:
        return catalogue.entity_mask
    class_iris = catalogue.iris.filter(sparse.count_per_column(catalogue.records.types) > 0)
    resolver = TermResolver(class_iris.filter(~class_iris.str.starts_with("_:")), "class")
    class_ids = _find_terms(catalogue, [iri for name in options.classes for iri in resolver.resolve_all(name)])
    return catalogue.entity_mask & (np.diff(catalogue.records.types[:, class_ids].indptr) > 0)


def _collect_names(
    catalogue: EntityCatalogue,
    eligible_mask: np.ndarray,
    cells: pl.Series,
    literals: pl.DataFrame,
    requested_property_ids: list[int],
) -> tuple[pl.DataFrame, NameProperties]:
    """Return `ReferenceRecords.names`: the values of the requested properties, or else the names and further ones."""
    names = catalogue.records.names
    names = drop_placeholders(names.filter(eligible_mask[names["term"].to_numpy()]).with_columns(path=0)).drop("path")
    literals = literals.filter(eligible_mask[literals["term"].to_numpy()])
    if requested_property_ids:
        names = names.clear()
        choice = NameProperties(requested_property_ids, [])
    else:
        choice = choose_name_properties(cells, names, literals)
    if not choice.selected:
        return names, choice
    further_names = literals.filter(pl.col("property").is_in(choice.selected)).select("term", "text", is_stated=True)
    return index_names(pl.concat([names.drop("normalized"), further_names])), choice


def _list_steps(catalogue: EntityCatalogue, values: pl.DataFrame) -> pl.DataFrame:
    """Return `LinkProblem.steps`. A class is only a value, and a backward step has its values one step further."""
    is_type = pl.col("property").is_in(_find_terms(catalogue, [RDF_TYPE]))
    step = 2 * pl.col("property")
    forward = values.select(start="term", step=step, end=pl.when(~is_type).then("object"), value="value", text="text")
    backward = values.filter(~is_type, pl.col("object").is_not_null()).select(start="object", step=step + 1, end="term")
    return pl.concat([forward, backward], how="diagonal")


def _read_decisions(
    job: Job[LinkOptions], column: LinkedColumn, catalogue: EntityCatalogue
) -> dict[tuple[str, int], bool]:
    triples = [triple for triple in job.decisions if triple[1] == column.link_property]
    terms = encode_ids(pl.Series([object_ for _, _, object_ in triples], dtype=pl.String), catalogue.iris)
    return {
        (triple[0], term): job.decisions[triple]
        for triple, term in zip(triples, terms, strict=True)
        if term is not None
    }


def _encode_decisions(decisions: dict[tuple[str, int], bool], mentions: pl.DataFrame) -> Pairs:
    """A decision on a row with several cells does not say which of them it is about, so the model does not get it."""
    rows = [(row, term, is_accepted) for (row, term), is_accepted in decisions.items()]
    table = pl.DataFrame(rows, {"row": pl.String, "term": pl.Int32, "label": pl.Boolean}, orient="row")
    table = table.join(mentions.filter(pl.col("row").is_unique()), "row", maintain_order="left")
    return Pairs.from_arrays(table["mention"], table["term"], table["label"].to_numpy())
