"""The default graph of a query: the union of the sources and the asserted results, with each triple once.

Oxigraph's union repeats a triple that is in two graphs, so the default graph is kept as disjoint partitions, one per
member graph. A member that overlaps no other, which is the common case, is its own partition and costs nothing. The
partition of any other member is a remainder graph: a copy of the triples that no other partition has.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import pyoxigraph as ox

from graphweld.rdf.vocabulary import GW, PREFIXES, PROVENANCE_GRAPH, RESERVED_NAMESPACE
from graphweld.store.quads import has_any_quad

VIEW_NAMESPACE = RESERVED_NAMESPACE + "view"  # the prefix of the index graph and of the remainder graphs
INDEX_GRAPH = ox.NamedNode(VIEW_NAMESPACE)
_REMAINDER_NAMESPACE = VIEW_NAMESPACE + ":"

# The predicates of INDEX_GRAPH. Their subjects are member graphs.
_PARTITION = ox.NamedNode(GW + "through")
_CHANGED_AT = ox.NamedNode(GW + "changedAt")  # the version of the member that the partition reflects
_OVERLAPS = ox.NamedNode(GW + "overlaps")  # a member whose partition holds some of the subject's triples

_INITIAL_COUNT_LIMIT = 64
_COUNT_LIMIT_GROWTH = 32

_MEMBERS_QUERY = f"""SELECT ?graph ?time {{ GRAPH <{PROVENANCE_GRAPH}> {{ ?graph a gw:Graph; gw:changedAt ?time }} }}
ORDER BY ?time ?graph"""


def get_member_graphs(store: ox.Store) -> dict[ox.NamedNode, ox.Literal]:
    """Return the time of the last change of each member graph, in chronological order."""
    solutions: Any = store.query(_MEMBERS_QUERY, prefixes=PREFIXES)
    return dict(map(tuple, solutions))


def list_partitions(store: ox.Store) -> list[ox.NamedNode]:
    """Return the disjoint graphs whose union is the default graph, as of the last refresh."""
    return [partition for _, partition in _read_index(store, _PARTITION)]


def refresh_default_graph(store: ox.Store, changed_triples: Iterable[ox.Triple] | None = None) -> None:
    """Bring the partitions up to date. If `changed_triples` is given, no other triple of a member may have changed.

    This can be interrupted and repeated, because a partition enters the index only when it is complete.
    """
    change_times = get_member_graphs(store)
    indexed_times = dict(_read_index(store, _CHANGED_AT))
    index = _PartitionIndex(store)
    changed_members = {
        member
        for member in index.partitions
        if member in change_times and indexed_times.get(member) != change_times[member]
    }
    invalid_members = index.partitions.keys() - change_times.keys()
    if changed_triples is None:
        invalid_members |= changed_members
    dependent_members = {member for member, owner in _read_index(store, _OVERLAPS) if owner in invalid_members}
    index.remove_members(invalid_members | dependent_members)

    for triple in changed_triples or ():
        index.patch_triple(triple)
    for member in changed_members & index.partitions.keys():
        index.set_change_time(member, change_times[member])
    index.drop_unused_remainders()
    for member, change_time in change_times.items():
        if member not in index.partitions:
            index.add_member(member, change_time)


class _PartitionIndex:
    """Modifies INDEX_GRAPH and the remainder graphs. `partitions` maps each indexed member to its partition."""

    def __init__(self, store: ox.Store) -> None:
        self._store = store
        self.partitions: dict[Any, Any] = dict(_read_index(store, _PARTITION))

    def add_member(self, member: ox.NamedNode, change_time: ox.Literal) -> None:
        """Index `member`, with a remainder graph if other partitions hold some of its triples."""
        overlapping_partitions = _find_overlapping_graphs(self._store, member, set(self.partitions.values()))
        overlapping_members = [
            owner for owner, partition in self.partitions.items() if partition in overlapping_partitions
        ]
        partition = self._create_remainder(member, overlapping_members) if overlapping_members else member
        properties: list[Any] = [(_PARTITION, partition), (_CHANGED_AT, change_time)]
        properties += [(_OVERLAPS, owner) for owner in overlapping_members]
        self._store.extend(ox.Quad(member, predicate, value, INDEX_GRAPH) for predicate, value in properties)
        self.partitions[member] = partition

    def remove_members(self, members: set[Any]) -> None:
        """Remove `members` from the index, in one transaction."""
        if not members:
            return
        self._store.update(
            ";".join(f"DELETE WHERE {{ GRAPH {INDEX_GRAPH} {{ {member} ?p ?o }} }}" for member in members)
        )
        for member in members:
            del self.partitions[member]

    def set_change_time(self, member: ox.NamedNode, change_time: ox.Literal) -> None:
        self._store.update(
            f"DELETE WHERE {{ GRAPH {INDEX_GRAPH} {{ {member} {_CHANGED_AT} ?time }} }};"
            f"INSERT DATA {{ GRAPH {INDEX_GRAPH} {{ {member} {_CHANGED_AT} {change_time} }} }}"
        )

    def drop_unused_remainders(self) -> None:
        for graph in list(self._store.named_graphs()):
            if graph.value.startswith(_REMAINDER_NAMESPACE) and graph not in self.partitions.values():
                self._store.remove_graph(graph)

    def patch_triple(self, triple: ox.Triple) -> None:
        """Leave `triple` in exactly one partition, or in none if no member contains it."""
        store = self._store
        subject, predicate, object_ = triple
        containing_graphs = {quad.graph_name for quad in store.quads_for_pattern(subject, predicate, object_)}
        direct_members = [
            member
            for member, partition in self.partitions.items()
            if member == partition and member in containing_graphs
        ]
        while len(direct_members) > 1:
            # The refresh indexes the smaller member again, with a remainder graph.
            smaller_member = _choose_smaller_graph(store, direct_members[0], direct_members[1])
            direct_members.remove(smaller_member)
            self.remove_members({smaller_member})

        containing_members = [member for member in self.partitions if member in containing_graphs]
        owner: Any = next(iter(direct_members or containing_members), None)
        for member, partition in self.partitions.items():
            if member == partition:
                continue
            if member == owner and partition not in containing_graphs:
                store.add(ox.Quad(subject, predicate, object_, partition))
            elif member != owner and partition in containing_graphs:
                store.remove(ox.Quad(subject, predicate, object_, partition))
        for member in set(containing_members) - {owner}:
            store.add(ox.Quad(member, _OVERLAPS, owner, INDEX_GRAPH))

    def _create_remainder(self, member: ox.NamedNode, overlapping_members: list[ox.NamedNode]) -> ox.NamedNode:
        remainder = ox.NamedNode(_REMAINDER_NAMESPACE + hashlib.sha256(member.value.encode()).hexdigest()[:24])
        filters = " ".join(
            f"FILTER NOT EXISTS {{ {_format_graph_pattern(self.partitions[owner])} }}" for owner in overlapping_members
        )
        solutions: Any = self._store.query(f"SELECT ?s ?p ?o {{ {_format_graph_pattern(member)} {filters} }}")
        self._store.bulk_extend(
            ox.Quad(subject, predicate, object_, remainder) for subject, predicate, object_ in solutions
        )
        return remainder


def _read_index(store: ox.Store, predicate: ox.NamedNode) -> list[tuple[Any, Any]]:
    """Return the (member, value) pairs of `predicate` in INDEX_GRAPH."""
    return [(quad.subject, quad.object) for quad in store.quads_for_pattern(None, predicate, None, INDEX_GRAPH)]


def _format_graph_pattern(graph: ox.NamedNode) -> str:
    return f"GRAPH {graph} {{ ?s ?p ?o }}"


def _count_solutions(store: ox.Store, pattern: str, limit: int) -> int:
    solutions: Any = store.query(f"SELECT (COUNT(*) AS ?n) {{ SELECT * {{ {pattern} }} LIMIT {limit} }}")
    return int(next(solutions)[0].value)


def _choose_smaller_graph(store: ox.Store, first: ox.NamedNode, second: ox.NamedNode) -> ox.NamedNode:
    """Return the graph with fewer triples, or `first` for a tie. A growing limit avoids counting the larger one."""
    limit = _INITIAL_COUNT_LIMIT
    while True:
        first_count = _count_solutions(store, _format_graph_pattern(first), limit)
        second_count = _count_solutions(store, _format_graph_pattern(second), limit)
        if min(first_count, second_count) < limit:
            return first if first_count <= second_count else second
        limit *= _COUNT_LIMIT_GROWTH


def _find_overlapping_graphs(store: ox.Store, graph: ox.NamedNode, other_graphs: set[Any]) -> set[Any]:
    """Return those of `other_graphs` that share a triple with `graph`.

    This takes one scan of `graph`, and one lookup for each triple whose predicate occurs in any of `other_graphs`.
    """
    overlapping_graphs: set[Any] = set()
    if not other_graphs:
        return overlapping_graphs
    predicates: Any = store.query(f"SELECT DISTINCT ?p {{ {_format_graph_pattern(graph)} }}")
    for (predicate,) in predicates:
        remaining_graphs = other_graphs - overlapping_graphs
        if any(has_any_quad(store.quads_for_pattern(None, predicate, None, other)) for other in remaining_graphs):
            pattern = f"{{ ?s {predicate} ?o }}"
            query = f"SELECT DISTINCT ?g {{ GRAPH {graph} {pattern} LATERAL {{ GRAPH ?g {pattern} }} }}"
            graphs: Any = store.query(query)
            overlapping_graphs |= {other for (other,) in graphs} & remaining_graphs
    return overlapping_graphs
