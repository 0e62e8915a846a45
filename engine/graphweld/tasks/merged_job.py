"""The job of a step of `integrate` that runs on the merged sources, and the uncertainty of their links."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from graphweld.evidence import Evidence, Reason
from graphweld.rdf.vocabulary import get_local_name
from graphweld.statements import Statement, Status, Triple, round_confidence
from graphweld.tasks.job import Job
from graphweld.tasks.options import RunOptions

MAX_REPORTED_LINKS = 3  # in the evidence of one statement

OptionsT = TypeVar("OptionsT", covariant=True)


class EntityLink(NamedTuple):
    confidence: float
    subject: str
    object: str


class EntityClusters:
    """`canonical_iris` maps each merged IRI to its cluster's. What `links` do not connect was stated or accepted."""

    def __init__(self, canonical_iris: dict[str, str], links: Iterable[EntityLink]) -> None:
        self.canonical_iris = canonical_iris
        self._links_by_cluster: dict[str, list[EntityLink]] = defaultdict(list)
        self._weakest_links_by_cluster: dict[str, dict[str, EntityLink]] = {}
        for link in links:
            if (canonical_iri := self.get_canonical_iri(link.subject)) == self.get_canonical_iri(link.object):
                self._links_by_cluster[canonical_iri].append(link)

    def get_canonical_iri(self, iri: str) -> str:
        return self.canonical_iris.get(iri, iri)

    def find_joining_links(self, first_iri: str, second_iri: str) -> set[EntityLink]:
        """Return the weakest link that two members of a cluster need to be one entity, if they need any."""
        if first_iri == second_iri:
            return set()
        link_by_member = self._find_weakest_links(self.get_canonical_iri(first_iri))
        return set(sorted(link_by_member[iri] for iri in (first_iri, second_iri) if iri in link_by_member)[:1])

    def find_cluster_links(self, canonical_iri: str) -> set[EntityLink]:
        """Return the weakest link that the whole cluster needs, if it needs any."""
        return set(sorted(self._find_weakest_links(canonical_iri).values())[:1])

    def _find_weakest_links(self, canonical_iri: str) -> dict[str, EntityLink]:
        """Return, for each member, the weakest link on its widest path to the canonical one, by Prim's algorithm."""
        if canonical_iri not in self._links_by_cluster:
            return {}
        if canonical_iri not in self._weakest_links_by_cluster:
            neighbours = defaultdict(list)
            for link in self._links_by_cluster[canonical_iri]:
                neighbours[link.subject].append((link.object, link))
                neighbours[link.object].append((link.subject, link))
            link_by_member: dict[str, EntityLink] = {}
            for root in (canonical_iri, *neighbours):  # any further root is attached by a stated or accepted link
                heap = [(-1.0, root, EntityLink(1.0, root, root))]
                while heap:
                    _, member, weakest_link = heapq.heappop(heap)
                    if member not in link_by_member:
                        link_by_member[member] = weakest_link
                        for neighbour, link in neighbours.get(member, ()):
                            bottleneck = min(link, weakest_link)
                            heapq.heappush(heap, (-bottleneck.confidence, neighbour, bottleneck))
            uncertain_links = {member: link for member, link in link_by_member.items() if link.confidence < 1}
            self._weakest_links_by_cluster[canonical_iri] = uncertain_links
        return self._weakest_links_by_cluster[canonical_iri]


@dataclass
class MergedJob(Job[OptionsT]):
    """A job whose one source is the merged view. A method that ignores the further fields takes the links as true."""

    original_job: Job[OptionsT] | None = None  # on the separate sources; None once the store is detached
    clusters: EntityClusters = field(default_factory=lambda: EntityClusters({}, []))
    entailed_triples: frozenset[Triple] = frozenset()  # which the merged view adds to the source by its property axioms

    def detach_store(self) -> None:
        super().detach_store()
        self.original_job = None


def discount_statement(statement: Statement, links: set[EntityLink], options: RunOptions) -> Statement:
    """Multiply the confidence by those of the `links` that the statement rests on, and name them in its evidence."""
    if not links:
        return statement
    confidence = statement.confidence
    for link in links:
        confidence *= link.confidence
    reasons = [
        Reason(
            "link", detail=f"{get_local_name(subject)} = {get_local_name(object_)}, with confidence {link_confidence}"
        )
        for link_confidence, subject, object_ in sorted(links)[:MAX_REPORTED_LINKS]
    ]
    return statement._replace(
        confidence=round_confidence(confidence),
        evidence=Evidence.from_reasons([*statement.reasons, *reasons]),
        status=options.get_status(confidence) if statement.status == Status.ASSERTED else statement.status,
    )
