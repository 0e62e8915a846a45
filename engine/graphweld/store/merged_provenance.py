"""The provenance that accompanies an export of the merged view: which triples are inferred, and whether it is stale."""

from collections.abc import Iterator, Mapping

import pyoxigraph as ox

from graphweld.evidence import Evidence, Reason
from graphweld.rdf.vocabulary import GW, MERGED_GRAPH, PROVENANCE_GRAPH, RDFS
from graphweld.statements import MAX_INFERRED_CONFIDENCE, Statement, Status, round_confidence
from graphweld.store import merged, provenance, runs, staleness
from graphweld.store.database import Database
from graphweld.store.entailment import SKOS_PREDICATES, TYPE, Hierarchy
from graphweld.store.quads import has_any_quad, parse_node, serialize_lines, serialize_properties


def iter_merged_provenance(database: Database) -> Iterator[ox.Quad]:
    """Yield the staleness notice, and a reification of each triple of the view that no source or person states."""
    store = database.store
    merger = merged.Merger.from_store(store)
    assert merger, "the caller has checked that the merged view exists"
    canonical_terms = merged.read_canonical_iris(store)
    statement_by_triple = _read_inferred_facts(database, merger, canonical_terms)
    confidences = {triple: statement.confidence for triple, statement in statement_by_triple.items()}

    if notice := staleness.describe_staleness(store):
        properties = ((GW + "stale", True), (RDFS + "comment", notice))
        yield from _parse_quads(serialize_properties(MERGED_GRAPH, PROVENANCE_GRAPH, *properties))
    statements = (statement_by_triple[triple] for triple in sorted(statement_by_triple))
    yield from _parse_quads("".join(provenance.serialize_statements(statements, None, PROVENANCE_GRAPH)))
    axioms = merged.read_axioms(store)
    skos_quads = (store.quads_for_pattern(None, parse_node(term), None, merged.MERGED_NODE) for term in SKOS_PREDICATES)
    if axioms or any(map(has_any_quad, skos_quads)):
        derivations = _derive_entailed_triples(merger, canonical_terms, Hierarchy(axioms, confidences), confidences)
        for triple in sorted(derivations):
            yield from _parse_quads(_reify_entailed_triple(triple, *derivations[triple]))


def _read_inferred_facts(
    database: Database, merger: merged.Merger, canonical_terms: Mapping[str, str]
) -> dict[str, Statement]:
    """Return the statement with the highest confidence for each triple of the view that only runs assert."""
    store = database.store
    statement_by_triple: dict[str, Statement] = {}
    for run in provenance.read_runs(store):
        if run.graph not in merger.result_graphs or not _has_facts(store, run):
            continue
        for statement in runs.read_current_statements(database, run):
            if statement.status != Status.ASSERTED or statement.confidence == 1:
                continue
            original_triple = " ".join(f"<{iri}>" for iri in statement.triple)
            for triple in merged.rewrite_triples([original_triple], canonical_terms.get, is_inferred=True):
                if triple not in statement_by_triple or statement.confidence > statement_by_triple[triple].confidence:
                    subject, predicate, object_ = (term[1:-1] for term in triple.split(" "))
                    statement_by_triple[triple] = statement._replace(
                        subject=subject, predicate=predicate, object=object_
                    )

    view_subjects = {triple.partition(" ")[0] for triple in statement_by_triple}
    original_subjects = [term for subject in view_subjects for term in merged.read_cluster(store, subject)]
    stated_triples = merged.Merger(store, merger.source_graphs).merge_triples(canonical_terms.get, original_subjects)
    return {triple: statement for triple, statement in statement_by_triple.items() if triple not in stated_triples}


def _has_facts(store: ox.Store, run: provenance.Run) -> bool:
    """Return whether `run` asserts anything but identity links. This is much faster than reading its statements."""
    link_predicates = ", ".join(merged.EQUIVALENCE_TERMS)
    return bool(store.query(f"ASK {{ GRAPH <{run.graph}> {{ ?s ?p ?o FILTER (?p NOT IN ({link_predicates})) }} }}"))


def _derive_entailed_triples(
    merger: merged.Merger, canonical_terms: Mapping[str, str], hierarchy: Hierarchy, confidences: Mapping[str, float]
) -> dict[str, tuple[float, str]]:
    """Return the confidence and the premise of the best derivation of each triple that is only entailed."""
    premises = merger.merge_triples(canonical_terms.get)
    rejected_facts = merger.list_rejected_facts(canonical_terms.get)
    derivations: dict[str, tuple[float, str]] = {}
    for premise, triple, axiom_confidence in hierarchy.iter_entailments(premises):
        if triple not in premises and triple not in rejected_facts:
            derivation = (axiom_confidence * confidences.get(premise, 1.0), premise)
            derivations[triple] = max(derivation, derivations.get(triple, derivation))
    return derivations


def _reify_entailed_triple(triple: str, confidence: float, premise: str) -> str:
    """Return N-Quads. The node has no gw:status, since it is no statement of a run, and may reify any terms."""
    subject, predicate, object_ = triple.split(" ", 2)
    _, premise_predicate, premise_object = premise.split(" ", 2)
    node = provenance.get_statement_iri(None, (subject, predicate, object_))
    terms = zip(provenance.REIFICATION_PREDICATES, (subject, predicate, object_), strict=True)
    reason = Reason("entailed by", detail=premise_object if premise_predicate == TYPE else premise_predicate)
    reification = serialize_lines((f"<{node}> <{position}> {term}" for position, term in terms), PROVENANCE_GRAPH)
    return reification + serialize_properties(
        node,
        PROVENANCE_GRAPH,
        (GW + "confidence", min(round_confidence(confidence), MAX_INFERRED_CONFIDENCE)),
        (GW + "evidence", Evidence.from_reasons([reason])),
    )


def _parse_quads(n_quads: str) -> Iterator[ox.Quad]:
    return ox.parse(n_quads, ox.RdfFormat.N_QUADS)
