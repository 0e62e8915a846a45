"""Answers the requests of the Reconciliation API, from the merged view or else from the default graph."""

from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from graphweld.features.text import build_trigram_matrix
from graphweld.ml import sparse
from graphweld.ml.value_kind import ValueKind
from graphweld.rdf.vocabulary import MERGED_GRAPH, get_local_name
from graphweld.reconciliation.features import MAX_NAME_LENGTH, extract_catalogue, normalize_names, normalize_values
from graphweld.reconciliation.models.record_lookup import NO_OBJECT, RecordLookup, RecordQueries
from graphweld.store import merged
from graphweld.store.database import Database

JsonObject: TypeAlias = dict[str, Any]

MIN_MATCH_PROBABILITY = 0.9  # a client accepts a more probable candidate without review
SUGGESTION_PAGE_SIZE = 10
MAX_VALUE_LENGTH = 2000  # characters of a query's value
_QUERY_VALUE_SCHEMA = {
    "record": pl.Int32,
    "property": pl.Int32,
    "object": pl.Int32,
    "path": pl.String,
    "text": pl.String,
}


class ReconciliationService:
    """A snapshot of a database. A `kind` of term is "entity", "type" or "property", as in the API."""

    def __init__(self, database: Database) -> None:
        store = database.store
        if merged.has_merged_view(store):
            graph_iris = [MERGED_GRAPH]
        else:
            graph_iris = [graph.value for graph in database.get_default_graphs()]
        self._catalogue = extract_catalogue(store, graph_iris)
        self._records = self._catalogue.records
        self._lookup = RecordLookup(build_trigram_matrix).fit(self._records)
        self._iris = self._catalogue.iris.to_list()
        self._labels = self._catalogue.labels.to_list()
        self._term_by_iri = {iri: term for term, iri in enumerate(self._iris)}
        term_by_alias = {
            alias[1:-1]: self._term_by_iri[canonical[1:-1]]
            for alias, canonical in merged.read_canonical_iris(store).items()
            if canonical[1:-1] in self._term_by_iri
        }
        self._term_by_iri |= term_by_alias

        usage_counts = {
            "type": sparse.count_per_column(self._records.types),
            "property": np.bincount(self._records.values["property"].to_numpy(), minlength=len(self._iris)),
        }
        # For each kind, the terms in use, by descending frequency. Of those with the same name, the first is meant.
        self._ranked_terms = {
            kind: np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
            for kind, counts in usage_counts.items()
        }
        self._term_by_name = {
            kind: {
                name.lower(): term
                for term in reversed(terms)
                for name in (get_local_name(self._iris[term]), self._labels[term])
            }
            for kind, terms in self._ranked_terms.items()
        }
        for alias, term in term_by_alias.items():  # the names that the other sources of a merged view use
            for kind, counts in usage_counts.items():
                if counts[term]:
                    self._term_by_name[kind].setdefault(get_local_name(alias).lower(), term)

    def reconcile_queries(self, queries: list[JsonObject]) -> list[list[JsonObject]]:
        """Return each query's candidates, the best first.

        A query has a `name`, a list of `types`, the flag `requires_all_types`, `values` (pairs of a property and a
        value) and a `limit`. Queries with the same restriction are answered in one batch.
        """
        batches: dict[tuple[tuple[int, ...], bool, bool], list[int]] = defaultdict(list)
        for query_index, query in enumerate(queries):
            if (class_ids := self._resolve_types(query)) is not None:
                batches[class_ids, query["requires_all_types"], bool(query["values"])].append(query_index)
        answers: list[list[JsonObject]] = [[] for _ in queries]
        for (class_ids, requires_all_classes, _), query_indices in batches.items():
            batch = [queries[query_index] for query_index in query_indices]
            batch_answers = self._reconcile_batch(batch, class_ids, requires_all_classes)
            for query_index, answer in zip(query_indices, batch_answers, strict=True):
                answers[query_index] = answer
        return answers

    def suggest_terms(self, kind: str, prefix: str, cursor: int) -> list[JsonObject]:
        """Return a page of the terms with a word that starts with `prefix`, skipping the first `cursor`."""
        normalized_prefix = normalize_names(pl.Series([prefix[:MAX_NAME_LENGTH]])).item()
        page_end = cursor + SUGGESTION_PAGE_SIZE
        if prefix in self._term_by_iri:
            terms = [self._term_by_iri[prefix]]
        elif kind == "entity":
            terms = self._suggest_entities(normalized_prefix, page_end)
        else:
            names = " " + normalize_names(self._catalogue.labels.gather(self._ranked_terms[kind]))
            has_prefix = names.str.contains(f" {normalized_prefix}", literal=True)
            terms = pl.Series(self._ranked_terms[kind]).filter(has_prefix).to_list()
        suggestions = []
        for term in terms[cursor:page_end]:
            suggestion = self._describe_term(term) | {"description": self._iris[term]}
            if kind == "entity":
                suggestion["notable"] = self._describe_types(term)
            suggestions.append(suggestion)
        return suggestions

    def propose_properties(self, class_name: str, limit: int) -> list[JsonObject]:
        """Return the most frequent properties of the class named `kind`, or of all terms if there is no such class."""
        values = self._records.values
        if (class_id := self._find_term("type", class_name)) is not None:
            instances = self._records.types[:, [class_id]].nonzero()[0]
            values = values.filter(pl.col("term").is_in(instances.tolist()))
        counts = values.group_by("property").len().sort(-pl.col("len").cast(pl.Int64), "property")
        return list(map(self._describe_term, counts["property"].head(limit)))

    def extend_entities(self, iris: list[str], properties: list[tuple[str, int]]) -> JsonObject:
        """Return the values of the entities with the IRIs `ids`.

        Each of `properties` is a name or an IRI, and the maximum number of values, or 0 for all.
        """
        property_by_name = {name: self._find_term("property", name) for name, _ in properties}
        terms = [self._term_by_iri[iri] for iri in iris if iri in self._term_by_iri]
        property_ids = [property_id for property_id in property_by_name.values() if property_id is not None]
        values = self._records.values.filter(pl.col("term").is_in(terms), pl.col("property").is_in(property_ids))
        rows = values.select("term", "property", "object", "text", "kind", "x").rows()
        cells: dict[tuple[int | None, int | None], list[JsonObject]] = defaultdict(list)
        for term, property_id, object_term, text, value_kind, number in rows:
            cell = (
                _format_literal(text, value_kind, number) if object_term is None else self._describe_term(object_term)
            )
            cells[term, property_id].append(cell)
        return {
            "meta": [
                {"id": name, "name": name if property_id is None else self._labels[property_id]}
                for name, property_id in property_by_name.items()
            ],
            "rows": {
                iri: {
                    name: cells[self._term_by_iri.get(iri), property_by_name[name]][: limit or None]
                    for name, limit in properties
                }
                for iri in iris
            },
        }

    def _find_term(self, kind: str, name: str) -> int | None:
        """Look a class or a property up by its IRI, its local name or its label."""
        return self._term_by_iri.get(name, self._term_by_name[kind].get(name.lower()))

    def _resolve_types(self, query: JsonObject) -> tuple[int, ...] | None:
        """Return the sorted ids of the query's known classes, or None if unknown ones leave no entity to match."""
        terms = [self._find_term("type", name) for name in query["types"]]
        class_ids = {term for term in terms if term is not None}
        if None in terms and (query["requires_all_types"] or not class_ids):
            return None
        return tuple(sorted(class_ids))

    def _reconcile_batch(
        self, queries: list[JsonObject], class_ids: tuple[int, ...], requires_all_classes: bool
    ) -> list[list[JsonObject]]:
        names = normalize_names(pl.Series([query["name"][:MAX_NAME_LENGTH] for query in queries], dtype=pl.String))
        records = RecordQueries(names, self._encode_values(queries), class_ids, requires_all_classes)
        candidates = self._lookup.generate_candidates(records, max(query["limit"] for query in queries))
        probabilities = self._lookup.score(candidates)
        attribution = self._lookup.explain(candidates)
        order = np.lexsort((-(attribution.name_log_odds + attribution.value_log_odds), candidates.pairs.left))
        columns = candidates.pairs.left, candidates.pairs.right, probabilities, *attribution
        rows = zip(*(column[order].tolist() for column in columns), strict=True)
        answers: list[list[JsonObject]] = [[] for _ in queries]
        for record, term, probability, name_log_odds, value_log_odds in rows:
            if len(answers[record]) < queries[record]["limit"]:
                answers[record].append(self._describe_candidate(term, probability, name_log_odds, value_log_odds))
        return answers

    def _encode_values(self, queries: list[JsonObject]) -> pl.DataFrame | None:
        """Return `RecordQueries.values`. A property that the store lacks is ignored."""
        rows = []
        for record, query in enumerate(queries):
            for property_name, value in query["values"]:
                if (property_id := self._find_term("property", property_name)) is not None:
                    object_term, text = self._resolve_value(value)
                    rows.append((record, property_id, object_term, property_name, text))
        return normalize_values(pl.DataFrame(rows, _QUERY_VALUE_SCHEMA, orient="row")) if rows else None

    def _resolve_value(self, value: Any) -> tuple[int, str]:
        """Return the term that a JSON scalar or an {id, name} object refers to, or NO_OBJECT, and its text."""
        identifier = value["id"] if isinstance(value, dict) else value
        if (term := self._term_by_iri.get(identifier)) is not None:
            return term, self._labels[term]
        text = value.get("name", identifier) if isinstance(value, dict) else value
        return NO_OBJECT, str(text)[:MAX_VALUE_LENGTH]

    def _suggest_entities(self, normalized_prefix: str, max_count: int) -> list[int]:
        """Return the entities with a word that has the prefix, or else those with the most similar names."""
        name = pl.col("normalized")
        is_prefix = name.str.starts_with(normalized_prefix)
        matches = self._records.names.filter(is_prefix | name.str.contains(f" {normalized_prefix}", literal=True))
        matches = matches.sort(~is_prefix, name.str.len_bytes(), name, "term")
        if not matches.is_empty():
            return matches["term"].unique(maintain_order=True).head(max_count).to_list()
        queries = RecordQueries(pl.Series([normalized_prefix]))
        candidates = self._lookup.generate_candidates(queries, SUGGESTION_PAGE_SIZE)
        return candidates.pairs.right[np.argsort(-candidates.name_log_odds)][:SUGGESTION_PAGE_SIZE].tolist()

    def _describe_term(self, term: int) -> JsonObject:
        return {"id": self._iris[term], "name": self._labels[term]}

    def _describe_types(self, term: int) -> list[JsonObject]:
        types = self._catalogue.stated_types
        return list(map(self._describe_term, types.indices[types.indptr[term] : types.indptr[term + 1]].tolist()))

    def _describe_candidate(
        self, term: int, probability: float, name_log_odds: float, value_log_odds: float
    ) -> JsonObject:
        return self._describe_term(term) | {
            "type": self._describe_types(term),
            "score": round(100 * probability, 2),
            "match": probability > MIN_MATCH_PROBABILITY,
            "features": [
                {"id": "name", "value": round(name_log_odds, 2)},
                {"id": "values", "value": round(value_log_odds, 2)},
            ],
        }


def _format_literal(text: str, kind: int, number: float) -> JsonObject:
    """Return a cell of a data extension. It is a number only if that reproduces `text` exactly."""
    if kind == ValueKind.NUMBER:
        if number.is_integer() and str(int(number)) == text:
            return {"int": int(number)}
        if repr(number) == text:
            return {"float": number}
    return {"str": text}
