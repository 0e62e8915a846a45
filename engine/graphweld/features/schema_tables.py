"""The schema of one source as data frames, and what those say about each term."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyoxigraph as ox

from graphweld.features.sparql_frames import encode_ids, run_feature_query
from graphweld.ml.ontology_arrays import TermKind, TextRank
from graphweld.rdf.vocabulary import RDF, RDFS, XSD

_KIND_BY_DECLARATION = {
    "class": TermKind.CLASS,
    "concept": TermKind.CONCEPT,
    "object property": TermKind.OBJECT_PROPERTY,
    "datatype property": TermKind.DATATYPE_PROPERTY,
    "property": TermKind.PROPERTY,
}
# The kinds that an axiom implies for its subject and for its object.
_KINDS_BY_AXIOM = {
    "superclass": (TermKind.CLASS, TermKind.CLASS),
    "broader": (TermKind.CONCEPT, TermKind.CONCEPT),
    "related": (TermKind.CONCEPT, TermKind.CONCEPT),
    "superproperty": (TermKind.PROPERTY, TermKind.PROPERTY),
    "inverse": (TermKind.PROPERTY, TermKind.PROPERTY),
    "domain": (TermKind.PROPERTY, TermKind.CLASS),
    "range": (TermKind.PROPERTY, TermKind.CLASS),
}
_OPEN_AXIOM_PREFIX = "usual "  # marks schema.org's domainIncludes and rangeIncludes in schema-axioms.rq
_STANDARD_DATATYPE_PATTERN = f"^<({XSD}|{RDFS}Literal|{RDF}(langString|XMLLiteral|PlainLiteral|HTML))"
_COMMON_DATATYPES = [f"<{XSD}{name}>" for name in ("string", "int", "integer", "date", "dateTime", "boolean")]
# Matched against a datatype's local name, for the bits 1 to 3. Bit 0 stands for text and any other datatype.
_DATATYPE_FAMILY_PATTERNS = "date|time|gyear|gmonth|gday", "int|long|short|decimal|float|double|number", "boolean"


class SchemaTables(NamedTuple):
    """The results of the `schema-*` queries. Terms are in N-Triples syntax."""

    declarations: pl.DataFrame  # term, text: a kind, or a characteristic such as "functional"
    axioms: pl.DataFrame  # term, text: the kind of axiom, other: its object
    restrictions: pl.DataFrame  # term, property, how, value
    disjointness: pl.DataFrame  # group, partner, member
    texts: pl.DataFrame  # term, rank, language, text
    mappings: pl.DataFrame  # term, text: the kind of mapping, other: an IRI or a code, in quotes
    open_domain_properties: pl.Series  # whose stated domain or range is not exhaustive

    @classmethod
    def from_store(cls, store: ox.Store, graph_iri: str) -> Self:
        declarations, axioms, restrictions, disjointness, texts, mappings = (
            run_feature_query(store, graph_iri, f"schema-{name}")
            for name in ("declarations", "axioms", "restrictions", "disjoint", "texts", "mappings")
        )
        open_domain_properties = axioms.filter(pl.col("text").str.starts_with(_OPEN_AXIOM_PREFIX))["term"]
        axioms = axioms.with_columns(pl.col("text").str.strip_prefix(_OPEN_AXIOM_PREFIX))
        return cls(
            declarations, axioms, restrictions, disjointness, _rank_texts(texts), mappings, open_domain_properties
        )

    def list_declared_terms(self, *declarations: str) -> pl.Series:
        return self.declarations.filter(pl.col("text").is_in(declarations))["term"]

    def list_datatypes(self) -> pl.Series:
        """Return the standard and the declared datatypes, with the latter's subclasses: schema.org has Text and URL."""
        declared = self.list_declared_terms("datatype")
        subclasses = self.axioms.filter(pl.col("other").is_in(declared.implode()), text="superclass")["term"]
        standard = self.axioms["other"].filter(self.axioms["other"].str.contains(_STANDARD_DATATYPE_PATTERN))
        return pl.concat([declared, subclasses, pl.Series(_COMMON_DATATYPES), standard])

    def list_datatype_ranges(self, datatypes: pl.Series) -> pl.DataFrame:
        """Return `term` and `other` for each property whose range, or a restriction's filler, is one of `datatypes`."""
        is_datatype = pl.col("other").is_in(datatypes.implode())
        stated_ranges = self.axioms.filter(is_datatype, text="range").select("term", "other")
        return pl.concat([stated_ranges, self.restrictions.select(term="property", other="value").filter(is_datatype)])

    def infer_term_kinds(self) -> pl.DataFrame:
        """Return `term` and `kind`. A declaration takes precedence over an axiom, and a specific kind over PROPERTY."""

        def map_kinds(rows: pl.DataFrame, term_column: str, kind_by_text: dict[str, TermKind]) -> pl.DataFrame:
            kind = pl.col("text").replace_strict(kind_by_text, default=None, return_dtype=pl.Int8)
            return rows.select(term=term_column, kind=kind).sort("kind")

        kinds_by_precedence = [
            map_kinds(self.declarations, "term", _KIND_BY_DECLARATION),
            map_kinds(self.axioms, "term", {axiom: kind for axiom, (kind, _) in _KINDS_BY_AXIOM.items()}),
            map_kinds(self.axioms, "other", {axiom: kind for axiom, (_, kind) in _KINDS_BY_AXIOM.items()}),
            assign_term_kind(self.restrictions["term"], TermKind.CLASS),
            assign_term_kind(self.restrictions["property"], TermKind.PROPERTY),
            assign_term_kind(self.disjointness["member"], TermKind.CLASS),
        ]
        return pl.concat(kinds_by_precedence).drop_nulls().unique("term", keep="first")

    def hash_axioms(self, terms: pl.Series, datatype_ranges: pl.DataFrame) -> np.ndarray:
        """Return, for each of `terms`, an order-independent hash of the axioms that name no other term."""
        restriction = pl.concat_str("how", pl.col("value").str.extract(r'^"?(\d+)'), ignore_nulls=True)
        axiom_texts = pl.concat(
            [
                self.declarations,
                datatype_ranges.select("term", text="other"),
                self.restrictions.select("term", text=restriction),
                self.restrictions.select(term="property", text=restriction),
            ]
        )
        rows = axiom_texts.select(encode_ids(axiom_texts["term"], terms), pl.col("text").hash()).drop_nulls()
        hashes = np.zeros(len(terms), np.uint64)
        np.add.at(hashes, rows["term"].to_numpy(), rows["text"].to_numpy())
        return hashes


def _rank_texts(texts: pl.DataFrame) -> pl.DataFrame:
    """Convert `rank` to TextRank codes.

    "Related" is OBO's default scope, so it means "not exact" only in a source that uses one of the other scopes too.
    """
    rank = pl.col("rank").cast(pl.Int8)
    uses_scopes = pl.col("predicate").str.contains("#has(Exact|Broad|Narrow)Synonym>$").any()
    is_unscoped = (rank == TextRank.RELATED_SYNONYM) & ~uses_scopes
    rank = pl.when(is_unscoped).then(pl.lit(TextRank.UNSCOPED_SYNONYM.value, pl.Int8)).otherwise(rank)
    return texts.with_columns(rank=rank).drop("predicate")


def assign_term_kind(terms: pl.Series, kind: TermKind) -> pl.DataFrame:
    return terms.to_frame("term").with_columns(kind=pl.lit(kind, pl.Int8))


def encode_datatype_families(datatype_ranges: pl.DataFrame, terms: pl.Series) -> np.ndarray:
    """Return, for each of `terms`, a bit mask of the datatype families in its range."""
    local_name = pl.col("other").str.extract(r"([^/#]*)>$").str.to_lowercase()
    family_bit = pl.lit(1)
    for bit_index, pattern in enumerate(_DATATYPE_FAMILY_PATTERNS, 1):
        family_bit = pl.when(local_name.str.contains(pattern)).then(1 << bit_index).otherwise(family_bit)
    rows = datatype_ranges.select(encode_ids(datatype_ranges["term"], terms), bit=family_bit).drop_nulls()
    families = np.zeros(len(terms), np.int32)
    np.bitwise_or.at(families, rows["term"].to_numpy(), rows["bit"].to_numpy())
    return families
