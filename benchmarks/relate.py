"""Scores and times `graphweld relate`, the published protocol of boundary graphs, and the miner beside gspan-mining."""

import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

import graphweld
from graphweld.pipeline.runner import TaskRunner
from graphweld.relation_prediction.features import RelationGraph, extract_relation_graph
from graphweld.relation_prediction.models import gspan
from graphweld.relation_prediction.models.boundary_classifier import (
    BoundaryClassifier,
    BoundaryClassifierHyperparameters,
)
from graphweld.relation_prediction.models.boundary_graph import extract_boundary_graphs
from graphweld.relation_prediction.models.examples import LabeledPairs
from graphweld.relation_prediction.models.typed_graph import EntityPairs
from graphweld.relation_prediction.options import RelateOptions
from harness import (
    GRAPHWELD,
    Case,
    Triple,
    create_parser,
    measure_command,
    print_header,
    print_row,
    read_cases,
    read_columns,
    read_triples,
    time_call,
)

FOLD_COUNT = 5
# The number of graphs, their depth and their degree, for each row of the published protocol.
BOUNDARY_SETTINGS = (100, 2, 10), (400, 2, 10), (1000, 1, 10), (1000, 2, 5), (1000, 2, 10), (1000, 3, 5)
# The random graphs for the miners.
NODE_COUNT = 20
EDGE_COUNT = 24
LABEL_COUNT = 3


def score_relations(result: graphweld.Result, gold_triples: list[Triple]) -> tuple[float, float, float]:
    """Return the accuracy, the macro F1 and the mean confidence of each pair's first answer."""
    first_answer_by_pair = {(statement.subject, statement.object): statement for statement in reversed(result)}
    answers = [first_answer_by_pair[head, tail] for head, _, tail in gold_triples]
    expected = [relation for _, relation, _ in gold_triples]
    predicted = [answer.predicate for answer in answers]
    macro_f1 = f1_score(expected, predicted, labels=sorted(set(expected)), average="macro")
    mean_confidence = np.mean([answer.confidence for answer in answers])
    return float(np.mean(np.array(expected) == predicted)), float(macro_f1), float(mean_confidence)


def benchmark_given_candidates(cases: list[Case], temporary_directory: Path) -> None:
    print_header("Method", "Accuracy", "Macro F1", "Mean confidence", "Command (s)", "API, loaded (s)", "GiB")
    with graphweld.Engine(progress=False, keep_runs=False) as engine:
        source = engine.load(cases[0].arguments[1])
        for method, classifier in (("profile", "trees"), ("boundary", "trees"), ("boundary", "neural")):
            flags = "--method", method, "--classifier", classifier, "-q", "-o", temporary_directory / "out.tsv"
            rows = []
            for case in cases:
                seconds, peak_gib = measure_command(*GRAPHWELD, *case.arguments, *flags)
                options = {"pairs": case.get_flag_value("--pairs"), "among": case.get_flag_values("--among")}
                result, api_seconds = time_call(engine.relate, source, method=method, classifier=classifier, **options)
                scores = score_relations(result, read_columns(case.gold_path, "subject", "predicate", "object"))
                rows.append((*scores, seconds, api_seconds, peak_gib))
            means = np.mean(rows, axis=0)
            print_row(f"{method}, {classifier}", *means[:3], *(f"{cost:.1f}" for cost in means[3:]))


def benchmark_all_relations(completion_directory: Path) -> None:
    """Predict the relation of each test fact of link prediction whose pair has no other fact."""
    print_header("Graph", "Pairs", "Accuracy", "Macro F1", "Mean confidence", "API (s)")
    for name, (case,) in read_cases(completion_directory).items():
        training_path = case.directory / "train.nt.gz"
        training_pairs = {(head, tail) for head, _, tail in read_triples(training_path)}
        gold_by_pair = {
            (head, tail): (head, relation, tail)
            for head, relation, tail in read_triples(case.directory / "test.nt.gz")
            if (head, tail) not in training_pairs
        }
        result, seconds = time_call(graphweld.relate, training_path, pairs=list(gold_by_pair))
        print_row(name, len(gold_by_pair), *score_relations(result, list(gold_by_pair.values())), f"{seconds:.0f}")


def load_relation_graph(path: str) -> RelationGraph:
    runner = TaskRunner.open(None, progress=False)
    with runner.open_session() as report_progress:
        source = runner.source_loader.load_source(path, report_progress)
        return extract_relation_graph(runner.create_job([source], RelateOptions(), report_progress), source)


def sample_balanced_examples(
    graph: RelationGraph, relation_iris: list[str], example_count: int, rng: np.random.Generator
) -> LabeledPairs:
    edges = graph.typed_graph.index.edges
    count_per_relation = example_count // len(relation_iris)
    edge_indices = np.concatenate(
        [
            rng.choice(np.flatnonzero(edges.relation == 2 * relation_id), count_per_relation, replace=False)
            for relation_id in map(graph.vocabulary.relations.index_of, relation_iris)
        ]
    )
    pairs = EntityPairs.from_arrays(edges.head[edge_indices], edges.tail[edge_indices])
    return LabeledPairs(pairs, np.repeat(np.arange(len(relation_iris)), count_per_relation))


def benchmark_published_protocol(cases: list[Case]) -> None:
    """Cross-validate on equally many examples of each relation. Karma's rule predicts the most frequent relation."""
    graph = load_relation_graph(cases[0].arguments[1])
    rng = np.random.default_rng(0)
    print_header("Graphs", "Depth", "Degree", "Trees", "Neural", "Karma's rule")
    for example_count, depth, degree in BOUNDARY_SETTINGS:
        accuracies = defaultdict(list)
        for case in cases:
            relation_iris = case.get_flag_values("--among")
            examples = sample_balanced_examples(graph, relation_iris, example_count, rng)
            for fold_index in range(FOLD_COUNT):
                test_mask = np.arange(examples.size) % FOLD_COUNT == fold_index
                training_examples = examples.take(~test_mask)
                test_examples = examples.take(test_mask)
                for name in ("trees", "neural"):
                    hyperparameters = BoundaryClassifierHyperparameters(
                        classifier_name=name, max_depth=depth, max_degree=degree
                    )
                    classifier = BoundaryClassifier(hyperparameters, seed=0)
                    classifier.fit_patterns(graph.typed_graph, training_examples, len(relation_iris) + 1)
                    scores = classifier.score_features(classifier.compute_features(test_examples.pairs))
                    accuracies[name].append(np.mean(scores[:, :-1].argmax(1) == test_examples.labels))
                ((majority_label, _),) = Counter(training_examples.labels).most_common(1)
                accuracies["karma"].append(np.mean(test_examples.labels == majority_label))
        print_row(example_count, depth, degree, *(float(np.mean(values)) for values in accuracies.values()))
    boundary_graphs, seconds = time_call(extract_boundary_graphs, graph.typed_graph, examples.pairs, 2, 10)
    print(f"\nExtracting {examples.size} graphs, with {len(boundary_graphs.edges):,} edges: {seconds:.3f} s")


def mine_with_graphweld(node_labels: list[int], edges: list[tuple[int, int, int]], min_support: int) -> list[int]:
    graph_ids = np.arange(len(node_labels)) // NODE_COUNT
    database = gspan.GraphDatabase.from_edges(graph_ids, np.array(node_labels), np.array(edges), is_directed=False)
    limits = gspan.MiningLimits(max_edges=15, max_patterns=10**6)
    return sorted(gspan.mine_patterns(database, min_support, limits).support_by_pattern.values())


def mine_with_peer(database_path: Path, min_support: int) -> list[int]:
    from gspan_mining import gSpan

    supports = []

    class SupportCollector(gSpan):
        def _report(self, projected: list) -> None:
            supports.append(self._support)

    SupportCollector(database_path, min_support=min_support, min_num_vertices=2).run()
    return sorted(supports)


def write_peer_database(path: Path, node_labels: list[int], edges: list[tuple[int, int, int]]) -> None:
    lines = []
    for graph_id in range(len(node_labels) // NODE_COUNT):
        lines.append(f"t # {graph_id}")
        lines += [f"v {node} {node_labels[NODE_COUNT * graph_id + node]}" for node in range(NODE_COUNT)]
        graph_edges = edges[EDGE_COUNT * graph_id : EDGE_COUNT * (graph_id + 1)]
        lines += [f"e {source % NODE_COUNT} {target % NODE_COUNT} {label}" for source, label, target in graph_edges]
    path.write_text("\n".join(lines))


def benchmark_miners(temporary_directory: Path) -> None:
    """Mine random simple undirected graphs."""
    import gspan_mining  # noqa: F401  (its import should not be timed)

    print_header("Graphs", "Support", "Patterns", "Same supports", "Graphweld (s)", "gspan-mining (s)")
    rng = random.Random(0)
    node_pairs = [(source, target) for target in range(NODE_COUNT) for source in range(target)]
    for graph_count, min_support in ((100, 4), (1000, 20)):
        node_labels = [rng.randrange(LABEL_COUNT) for _ in range(NODE_COUNT * graph_count)]
        edges = [
            (NODE_COUNT * graph_id + source, rng.randrange(LABEL_COUNT), NODE_COUNT * graph_id + target)
            for graph_id in range(graph_count)
            for source, target in rng.sample(node_pairs, EDGE_COUNT)
        ]
        write_peer_database(temporary_directory / "graphs", node_labels, edges)
        mine_with_graphweld(node_labels, edges, min_support)  # loads the compiled kernels
        supports, seconds = time_call(mine_with_graphweld, node_labels, edges, min_support)
        peer_supports, peer_seconds = time_call(mine_with_peer, temporary_directory / "graphs", min_support)
        print_row(graph_count, min_support, len(supports), supports == peer_supports, seconds, peer_seconds)


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_miners(Path(temporary_directory))
        for cases in read_cases(arguments.data_directory / "relate", arguments.prefix).values():
            benchmark_given_candidates(cases, Path(temporary_directory))
            benchmark_all_relations(arguments.data_directory / "complete")
            benchmark_published_protocol(cases)


if __name__ == "__main__":
    main()
