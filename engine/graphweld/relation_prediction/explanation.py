"""Formats a relation classifier's attribution as evidence."""

from collections.abc import Iterator, Sequence

from graphweld.evidence import Evidence, GraphPattern, Reason
from graphweld.relation_prediction.features import EncodedLiterals, RelationGraph
from graphweld.relation_prediction.models.relation_classifier import NO_COMPETITOR, RelationAttribution, WeightedPattern
from graphweld.relation_prediction.models.typed_graph import EntityPairs
from graphweld.relation_prediction.pattern_formatting import FormattedPattern, PatternFormatter

MAX_REPORTED_PATTERNS = 5  # for one statement
MIN_REPORTED_LOG_ODDS = 0.05  # a smaller weight would be serialized as 0.0

STATED = Evidence.from_reasons([Reason("stated")])
NO_LEARNED_RELATION = Evidence.from_reasons([Reason("no relation with examples fits")])
NO_EXAMPLES = Evidence.from_reasons([Reason("it fits, but has no examples")])


class RelationEvidenceFormatter:
    """Builds evidence for a classifier that was fitted to `graph` and `literals`."""

    def __init__(self, graph: RelationGraph, literals: EncodedLiterals) -> None:
        self._graph = graph
        self._pattern_formatter = PatternFormatter(graph, literals)

    def format_evidence(
        self, pairs: EntityPairs, attribution: RelationAttribution, class_iris: Sequence[str]
    ) -> Iterator[Evidence]:
        """Yield the evidence for each candidate of `attribution`. `pairs` has the entity pair of each candidate."""
        known_mask = self._graph.typed_graph.has_known_entity(pairs)
        log_odds_by_signal = {
            "other edges between them": attribution.edge_log_odds.tolist(),
            "embedding": attribution.embedding_log_odds.tolist(),
            "how common it is in the graph": attribution.prior_log_odds.tolist(),
            "how common it is among the pairs": attribution.prior_shift_log_odds.tolist(),
        }
        for index, competitor_index in enumerate(attribution.competitor_indices):
            if competitor_index == NO_COMPETITOR:
                yield NO_LEARNED_RELATION
                continue
            reasons = []
            if known_mask[index]:
                anchor_ids = pairs.head[index], pairs.tail[index]
                reasons = self._format_patterns(anchor_ids, attribution.patterns[index], attribution.pattern_scale)
            reasons += [Reason(signal, log_odds[index]) for signal, log_odds in log_odds_by_signal.items()]
            reasons = [reason for reason in reasons if abs(reason.weight or 0) >= MIN_REPORTED_LOG_ODDS]
            competitor_label = self._graph.get_relation_label(class_iris[competitor_index])
            yield Evidence.from_reasons([*reasons, Reason("weighed against", None, competitor_label)])

    def _format_patterns(
        self, anchor_ids: tuple[int, int], patterns: list[WeightedPattern], scale: float
    ) -> list[Reason]:
        """Return the patterns with the largest absolute weights. Those that format identically are merged."""
        weights: dict[FormattedPattern, float] = {}
        for pattern, weight in patterns:
            formatted = self._pattern_formatter.format_pattern(pattern, anchor_ids)
            weights[formatted] = weights.get(formatted, 0) + scale * weight
        top_items = sorted(weights.items(), key=lambda item: -abs(item[1]))[:MAX_REPORTED_PATTERNS]
        # In serialized evidence, ": " ends a signal and "|" ends a reason.
        return [
            Reason(label.replace(": ", " ").replace("|", "¦"), float(weight), GraphPattern(sparql))
            for (label, sparql), weight in top_items
        ]
