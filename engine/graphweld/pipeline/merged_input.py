"""The sources of a job as one graph, for the steps of `integrate` that follow the linking."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

import pyoxigraph as ox

from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, MERGED_GRAPH, RDF_TYPE, SAME_AS
from graphweld.statements import Statement, Status, Triple
from graphweld.store import entailment, merged, provenance
from graphweld.store.canonical_iris import IdentityLink
from graphweld.store.model_store import ModelStore
from graphweld.store.provenance import Source
from graphweld.store.table_schemas import read_table_schemas
from graphweld.tasks.job import Job
from graphweld.tasks.merged_job import EntityClusters, EntityLink, MergedJob

_CACHE_KEY = "merged input"  # in `ModelStore.cache`

OptionsT = TypeVar("OptionsT")


class _MergedSources(NamedTuple):
    """The merged view without inferred types and facts, which `type` and `complete` have in common."""

    store: ox.Store
    digest: str
    triple_count: int
    canonical_terms: dict[str, str]
    entailed_triples: frozenset[Triple]


def has_inference_input(store: ox.Store, sources: Iterable[Source], decisions: Mapping[Triple, bool]) -> bool:
    """Return False if `type` and `complete` have nothing to learn from: no edge, and no class but those of tables.

    It reads no rows except those of a database or a workbook, and imports no numerical library.
    """
    if any(is_accepted and triple[1] not in EQUIVALENCE_PREDICATES for triple, is_accepted in decisions.items()):
        return True
    return not all(_has_only_flat_tables(store, source) for source in sources)


def _has_only_flat_tables(store: ox.Store, source: Source) -> bool:
    """Return whether `source` is the unedited direct mapping of tables without a foreign key that joins two rows."""
    schemas = read_table_schemas(store, source)
    if source.edited or not schemas:
        return False
    if not any(schema.part for schema in schemas):  # only the tables of a database declare foreign keys
        return True
    query = f"ASK {{ ?s ?p ?o FILTER (isIRI(?o) && !sameTerm(?p, <{RDF_TYPE}>)) }}"
    return not store.query(query, default_graph=ox.NamedNode(source.graph))


def create_merged_job(job: Job[OptionsT]) -> MergedJob[OptionsT]:
    """Return a copy of `job` on one in-memory source: the merged view, with what earlier steps have asserted."""
    job.report_progress("Merging")
    assertions = job.get_upstream_assertions()
    mappings = [statement for statement in assertions if statement.predicate != RDF_TYPE]
    source_versions = [(source.graph, source.version) for source in job.sources]
    cache_digest = provenance.compute_fingerprint(
        source_versions, [statement[:4] for statement in mappings], list(job.decisions.items())
    )
    cached_digest, merged_sources = job.model_store.cache.pop(_CACHE_KEY, ("", None))
    if cached_digest != cache_digest:
        merged_sources = _merge_sources(job, mappings)
        if len(mappings) == len(assertions):  # otherwise the types below change its store
            job.model_store.cache[_CACHE_KEY] = cache_digest, merged_sources

    canonical_terms = merged_sources.canonical_terms
    types = _rewrite_statements((item for item in assertions if item.predicate == RDF_TYPE), canonical_terms)
    types_digest = _load_triples(merged_sources.store, types)
    source = Source(
        name="the merged view",
        location=None,
        digest=provenance.compute_fingerprint(merged_sources.digest, types_digest),
        triples=merged_sources.triple_count + len(types),
        loaded=provenance.get_current_time(),
        graph=MERGED_GRAPH,
    )
    decisions = {
        canonicalize_triple(triple, canonical_terms): is_accepted for triple, is_accepted in job.decisions.items()
    }
    clusters = EntityClusters(
        {term[1:-1]: canonical_term[1:-1] for term, canonical_term in canonical_terms.items()},
        (
            EntityLink(1.0 if job.decisions.get(item.triple) else item.confidence, item.subject, item.object)
            for item in mappings
            if item.predicate == SAME_AS
        ),
    )
    merged_job = replace(
        job, store=merged_sources.store, sources=[source], decisions=decisions, upstream_statements=None
    )
    return MergedJob(
        **vars(merged_job), original_job=job, clusters=clusters, entailed_triples=merged_sources.entailed_triples
    )


def discard_merged_input(model_store: ModelStore) -> None:
    """Free the merged sources that `create_merged_job` keeps for the next step."""
    model_store.cache.pop(_CACHE_KEY, None)


def _merge_sources(job: Job[OptionsT], mappings: list[Statement]) -> _MergedSources:
    merger = merged.Merger(job.store, [source.graph for source in job.sources])
    upstream_links = {
        IdentityLink(f"<{item.subject}>", f"<{item.object}>", run_id, item.predicate == SAME_AS): item.confidence
        for run_id, statements in (job.upstream_statements or {}).items()
        for item in statements
        if item.status == Status.ASSERTED and item.predicate in EQUIVALENCE_PREDICATES
    }
    canonical_terms = merger.compute_canonical_iris(extra_links=upstream_links)
    triples = merger.merge_triples(canonical_terms.get)
    inferred_triples = _rewrite_statements(mappings, canonical_terms)
    axioms = set(filter(entailment.is_axiom, triples | inferred_triples))
    class_axioms = {axiom for axiom in axioms if axiom.split(" ")[1] == entailment.SUBCLASS_OF}
    # `complete` would take an inferred property axiom as certain, and assert again all that the view entails from it.
    triples |= inferred_triples - (axioms - class_axioms)
    entailed = entailment.Hierarchy(axioms - class_axioms).entail_triples(triples) if axioms != class_axioms else set()
    entailed_terms = (triple.split(" ", 2) for triple in entailed)
    entailed_triples = frozenset(
        (subject[1:-1], predicate[1:-1], object_[1:-1])
        for subject, predicate, object_ in entailed_terms
        if entailment.is_iri(object_)
    )

    table_classes = _find_uninformative_classes(job, canonical_terms, class_axioms)
    type_suffixes = tuple(f" {entailment.TYPE} {term}" for term in table_classes)
    triples = {triple for triple in triples if not triple.endswith(type_suffixes)}
    store = ox.Store()
    return _MergedSources(store, _load_triples(store, triples), len(triples), canonical_terms, entailed_triples)


def _find_uninformative_classes(
    job: Job[OptionsT], canonical_terms: dict[str, str], class_axioms: set[str]
) -> set[str]:
    """Return the classes of tables that are neither equivalent to a graph's class nor below one."""
    table_classes = {
        f"<{schema.class_iri}>" for source in job.sources for schema in read_table_schemas(job.store, source)
    }
    matched_classes = {canonical for term, canonical in canonical_terms.items() if term not in table_classes}
    candidates = table_classes - matched_classes
    subsumptions = (axiom.split(" ") for axiom in class_axioms)
    return candidates - {subclass for subclass, _, superclass in subsumptions if superclass not in candidates}


def _rewrite_statements(statements: Iterable[Statement], canonical_terms: dict[str, str]) -> set[str]:
    triples = (" ".join(f"<{iri}>" for iri in statement.triple) for statement in statements)
    return set(merged.rewrite_triples(triples, canonical_terms.get, is_inferred=True))


def _load_triples(store: ox.Store, triples: set[str]) -> str:
    """Add `triples` to the merged graph of `store`, and return their fingerprint."""
    n_triples = "".join(f"{triple} .\n" for triple in sorted(triples))
    store.bulk_load(n_triples, ox.RdfFormat.N_TRIPLES, to_graph=ox.NamedNode(MERGED_GRAPH), lenient=True)
    return provenance.compute_fingerprint(n_triples)


def canonicalize_triple(triple: Triple, canonical_terms: dict[str, str]) -> Triple:
    """Replace each IRI with that of the merged view. `canonical_terms` maps terms in N-Triples syntax."""
    subject, predicate, object_ = (canonical_terms.get(f"<{iri}>", f"<{iri}>")[1:-1] for iri in triple)
    return subject, predicate, object_
