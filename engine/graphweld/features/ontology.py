"""One source's classes, properties and concepts, declared or only in use, and the facts that use them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyoxigraph as ox
import scipy.sparse as sp

from graphweld.features.schema_tables import SchemaTables, assign_term_kind, encode_datatype_families
from graphweld.features.sparql_frames import encode_ids, run_feature_query, strip_angle_brackets
from graphweld.ml import sparse
from graphweld.ml.ontology_arrays import TermArrays, TermKind
from graphweld.ml.sparse import Matrix
from graphweld.rdf.vocabulary import LABEL_PROPERTY_NAMES, OWL, RDF, RDFS, SKOS, XSD, get_local_name

_BUILT_IN_TERM_PATTERN = f"^<({'|'.join((OWL, RDF, RDFS, SKOS, XSD))})"
_MIN_DISTINCT_LABEL_RATIO = 0.7  # of distinct values to subjects in a label property; it excludes a title such as Dr
_MIN_CLASS_PROPORTION = 0.1  # of a property's typed subjects or objects, for a class to count as its domain or range


@dataclass
class Ontology:
    """Terms, and the nodes that use them, are numbered in the order of their IRIs."""

    iris: pl.Series  # of the terms
    terms: TermArrays
    texts: pl.DataFrame  # term, rank, language, text: labels, synonyms and definitions
    mappings: pl.DataFrame  # term, text, other, without quotes or angle brackets: see queries/schema-mappings.rq
    identity_statements: pl.DataFrame  # subject, object, same: the stated equivalences, and their denials
    distinct_groups: pl.DataFrame  # group, member: disjoint classes
    nodes: pl.Series  # as <iri> or _:blank
    facts: pl.DataFrame  # node, term (the property), and either end (the object's node id) or value (a literal)
    types: Matrix  # nodes × terms, as stated
    label_property: str | None = None  # the IRI of the property that labels most instances

    @property
    def linkable_mask(self) -> np.ndarray:
        return self.terms.native_mask


def extract_ontology(store: ox.Store, graph_iri: str, include_label_properties: bool = False) -> Ontology:
    """Read one graph. `include_label_properties` makes terms of those that label instances, such as rdfs:label."""
    schema = SchemaTables.from_store(store, graph_iri)
    facts = run_feature_query(store, graph_iri, "facts")
    types = run_feature_query(store, graph_iri, "types")
    label_facts = run_feature_query(store, graph_iri, "names") if include_label_properties else None
    if label_facts is not None:
        built_in_labels = label_facts.filter(pl.col("predicate").str.contains(_BUILT_IN_TERM_PATTERN))
        quoted_labels = built_in_labels.select("subject", "predicate", value='"' + pl.col("text") + '"')
        facts = pl.concat([facts, quoted_labels], how="diagonal")
    declared_kinds = schema.infer_term_kinds()
    facts, types = _drop_annotations(schema, declared_kinds["term"], facts, types)
    term_kinds = _collect_terms(schema, declared_kinds, facts, types)
    terms = term_kinds["term"]

    nodes = pl.concat([facts["subject"], facts["object"], types["subject"]]).drop_nulls().unique().sort()
    encoded_facts = pl.DataFrame(
        {
            "node": encode_ids(facts["subject"], nodes),
            "term": encode_ids(facts["predicate"], terms),
            "end": encode_ids(facts["object"], nodes),
            "value": facts["value"],
        }
    ).drop_nulls("term")
    type_matrix = _build_pair_matrix(
        encode_ids(types["subject"], nodes), encode_ids(types["class"], terms), (len(nodes), len(terms))
    )
    group_name = pl.concat_str("group", "partner", ignore_nulls=True)
    disjoint_groups = schema.disjointness.select("member", group=group_name).unique()
    native_mask = _find_native_terms(schema, terms, facts, types)
    texts = schema.texts.with_columns(
        encode_ids(schema.texts["term"], terms),
        pl.col("language").str.extract("([a-z]+)").fill_null(""),
    )
    mappings = schema.mappings.with_columns(pl.col("other").str.strip_chars('"'))
    stated_same = schema.axioms.filter(text="equivalent").select(
        "term", strip_angle_brackets(pl.col("other")), same=True
    )
    # SKOS declares exactMatch disjoint with broadMatch and with relatedMatch.
    stated_different = mappings.filter(pl.col("text") != "reference").select("term", "other", same=False)
    return Ontology(
        iris=pl.select(strip_angle_brackets(pl.lit(terms))).to_series(),
        terms=_build_term_arrays(schema, term_kinds, native_mask, disjoint_groups, encoded_facts, type_matrix),
        texts=texts.drop_nulls().sort(pl.all()),
        mappings=mappings.with_columns(strip_angle_brackets(pl.col("term"))),
        identity_statements=pl.concat([stated_same, stated_different]).select(
            subject=strip_angle_brackets(pl.col("term")), object="other", same="same"
        ),
        distinct_groups=disjoint_groups.select("group", strip_angle_brackets(pl.col("member"))),
        nodes=nodes,
        facts=encoded_facts.sort(pl.all()),
        types=type_matrix,
        label_property=None if label_facts is None else _find_label_property(facts, label_facts["predicate"].unique()),
    )


def _drop_annotations(
    schema: SchemaTables, terms: pl.Series, facts: pl.DataFrame, types: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Keep the `facts` and `types` of instances. A synonym on a node of its own, for example, annotates a term."""
    subject = pl.col("subject")
    is_about_schema = subject.is_in(pl.concat([terms, schema.declarations["term"], types["class"]]).implode())
    annotation_values = facts.filter(is_about_schema)["object"].drop_nulls().implode()
    facts = facts.filter(~is_about_schema & ~pl.col("object").str.starts_with("<<").fill_null(False))
    facts = facts.filter(~pl.col("predicate").is_in(schema.list_declared_terms("annotation").implode()))
    is_annotation_node = subject.is_in(annotation_values) & ~subject.is_in(facts["subject"].implode())
    has_built_in_class = pl.col("class").str.contains(_BUILT_IN_TERM_PATTERN)
    return facts, types.filter(~is_about_schema & ~is_annotation_node & ~has_built_in_class)


def _collect_terms(
    schema: SchemaTables, declared_kinds: pl.DataFrame, facts: pl.DataFrame, types: pl.DataFrame
) -> pl.DataFrame:
    """Return `term` and `kind` of the declared and the used terms, sorted by term."""
    used_properties = facts["predicate"].unique()
    used_kinds = [
        assign_term_kind(types["class"].unique(), TermKind.CLASS),
        assign_term_kind(used_properties, TermKind.PROPERTY),
    ]
    term_kinds = pl.concat([declared_kinds, *used_kinds]).drop_nulls().unique("term", keep="first").sort("term")
    ignored_terms = pl.concat([schema.list_declared_terms("annotation", "header"), schema.list_datatypes()])
    term = pl.col("term")
    return term_kinds.filter(
        ~term.str.contains(_BUILT_IN_TERM_PATTERN) | term.is_in(used_properties.implode()),
        ~term.is_in(ignored_terms.implode()),
    )


def _find_native_terms(schema: SchemaTables, terms: pl.Series, facts: pl.DataFrame, types: pl.DataFrame) -> np.ndarray:
    """Mark the terms in a namespace of which the source describes or uses a term. It only mentions the others."""
    described_terms = [table["term"] for table in (schema.texts, schema.axioms, schema.restrictions)]
    is_described = terms.is_in(pl.concat([*described_terms, types["class"], facts["predicate"].unique()]).implode())
    namespaces = terms.str.extract(r"^(.*[/#:])")
    return (namespaces.is_in(namespaces.filter(is_described).implode()) | (not is_described.any())).to_numpy()


def _find_label_property(facts: pl.DataFrame, standard_properties: pl.Series) -> str | None:
    """Return the most used of `standard_properties`, or else a property named like them with distinctive values."""
    counts = facts.drop_nulls("value").group_by("predicate").agg(pl.col("subject", "value").n_unique())
    candidates = []
    for predicate, subject_count, value_count in counts.iter_rows():
        iri = predicate[1:-1]
        if iri in (SKOS + "altLabel", SKOS + "hiddenLabel"):  # these hold synonyms, so no property of names equals them
            continue
        is_standard = predicate in standard_properties
        is_distinctive = value_count >= _MIN_DISTINCT_LABEL_RATIO * subject_count
        if is_standard or (is_distinctive and get_local_name(iri).lower() in LABEL_PROPERTY_NAMES):
            candidates.append((not is_standard, -subject_count, iri))
    return min(candidates)[-1] if candidates else None


def _build_term_arrays(
    schema: SchemaTables,
    term_kinds: pl.DataFrame,
    native_mask: np.ndarray,
    disjoint_groups: pl.DataFrame,
    facts: pl.DataFrame,
    type_matrix: Matrix,
) -> TermArrays:
    terms = term_kinds["term"]

    def build_adjacency(rows: pl.DataFrame, from_column: str, to_column: str) -> Matrix:
        rows = rows.filter(pl.col(from_column) != pl.col(to_column))
        shape = len(terms), len(terms)
        return _build_pair_matrix(encode_ids(rows[from_column], terms), encode_ids(rows[to_column], terms), shape)

    def build_axiom_matrix(*axiom_kinds: str) -> Matrix:
        return build_adjacency(schema.axioms.filter(pl.col("text").is_in(axiom_kinds)), "term", "other")

    def build_symmetric_matrix(axiom_kind: str) -> Matrix:
        adjacency = build_axiom_matrix(axiom_kind)
        return (adjacency + adjacency.T).tocsr()

    datatype_ranges = schema.list_datatype_ranges(schema.list_datatypes())
    datatype_families = encode_datatype_families(datatype_ranges, terms)
    stated_domains = build_axiom_matrix("domain")
    restricted_classes = build_adjacency(schema.restrictions, "property", "term")
    ranges = _coalesce_rows(build_axiom_matrix("range"), build_adjacency(schema.restrictions, "property", "value"))
    parents = build_axiom_matrix("superclass", "superproperty", "broader") + build_symmetric_matrix("equivalent")
    related = build_adjacency(schema.restrictions, "term", "value") + build_symmetric_matrix("related")
    return TermArrays(
        kind=_refine_property_kinds(
            term_kinds["kind"].to_numpy(), datatype_families > 0, sparse.sum_rows(ranges) > 0, facts
        ),
        native_mask=native_mask,
        deprecated_mask=terms.is_in(schema.list_declared_terms("deprecated").implode()).to_numpy(),
        used_mask=(sparse.count_per_column(type_matrix) + np.bincount(facts["term"], minlength=len(terms))) > 0,
        open_domain_mask=terms.is_in(schema.open_domain_properties.implode()).to_numpy(),
        datatype_bits=datatype_families,
        axiom_hashes=schema.hash_axioms(terms, datatype_ranges),
        parents=sparse.replace_data(parents, 1),
        domain=_coalesce_rows(
            sparse.replace_data(stated_domains + restricted_classes, 1),
            _find_frequent_classes(facts, "node", type_matrix),
        ),
        range=_coalesce_rows(ranges, _find_frequent_classes(facts, "end", type_matrix)),
        domains_and_ranges=sparse.interleave_rows(_coalesce_rows(stated_domains, restricted_classes), ranges),
        inverse=sparse.replace_data(build_symmetric_matrix("inverse"), 1),
        related=sparse.replace_data(related, 1),
        disjoint=_build_pair_matrix(
            disjoint_groups["group"].rank("dense") - 1,
            encode_ids(disjoint_groups["member"], terms),
            (disjoint_groups["group"].n_unique(), len(terms)),
        ),
    )


def _refine_property_kinds(
    kinds: np.ndarray, literal_range_mask: np.ndarray, class_range_mask: np.ndarray, facts: pl.DataFrame
) -> np.ndarray:
    """Make a PROPERTY a datatype or an object property where its range and its facts agree. Modifies the masks."""
    literal_range_mask[facts.drop_nulls("value")["term"]] = True
    class_range_mask[facts.drop_nulls("end")["term"]] = True
    unspecified_mask = kinds == TermKind.PROPERTY
    kinds = kinds.copy()
    kinds[unspecified_mask & literal_range_mask & ~class_range_mask] = TermKind.DATATYPE_PROPERTY
    kinds[unspecified_mask & class_range_mask & ~literal_range_mask] = TermKind.OBJECT_PROPERTY
    return kinds


def _find_frequent_classes(facts: pl.DataFrame, node_column: str, type_matrix: Matrix) -> Matrix:
    """Return properties × the classes that are frequent among the nodes in `node_column` of their facts."""
    property_nodes = _build_pair_matrix(facts["term"], facts[node_column], type_matrix.shape[::-1])
    class_counts = property_nodes @ type_matrix
    typed_node_counts = property_nodes @ (sparse.sum_rows(type_matrix) > 0).astype(np.float32)
    min_counts = _MIN_CLASS_PROPORTION * typed_node_counts[sparse.get_row_indices(class_counts)]
    return sparse.replace_data(sparse.filter_entries(class_counts, class_counts.data >= min_counts), 1)


def _build_pair_matrix(row_ids: pl.Series, column_ids: pl.Series, shape: tuple[int, int]) -> Matrix:
    """Return the incidence matrix of the pairs in which neither id is null."""
    if row_ids.is_empty():
        return sp.csr_array(shape, dtype=np.float32)
    pairs = pl.DataFrame({"row": row_ids, "column": column_ids}).drop_nulls()
    return sparse.build_incidence_matrix(pairs["row"].to_numpy(), pairs["column"].to_numpy(), shape)


def _coalesce_rows(preferred: Matrix, fallback: Matrix) -> Matrix:
    """Return the rows of `preferred`, and those of `fallback` where they are empty."""
    empty_row_mask = np.diff(preferred.indptr) == 0
    return (preferred + sparse.filter_entries(fallback, empty_row_mask[sparse.get_row_indices(fallback)])).tocsr()
