"""PyKEEN's ComplEx on one task, set up as published for CoDEx-S: inverse triples, 1-against-all, cross-entropy.

Usage: pykeen_peer.py TASK_DIRECTORY SECONDS. It prints the test MRR after every fifth epoch; evaluating is not timed.
"""

import gzip
import sys
import time

import numpy as np
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.models import ComplEx
from pykeen.regularizers import LpRegularizer
from pykeen.training import LCWATrainingLoop
from pykeen.triples import TriplesFactory


def main(task_directory: str, budget_seconds: str) -> None:
    def read_split(name: str, **options: object) -> TriplesFactory:
        with gzip.open(f"{task_directory}/{name}.nt.gz", "rt", encoding="utf-8") as file:
            return TriplesFactory.from_labeled_triples(np.array([line.split()[:3] for line in file]), **options)

    train = read_split("train", create_inverse_triples=True)
    valid, test = (
        read_split(name, entity_to_id=train.entity_to_id, relation_to_id=train.relation_to_id)
        for name in ("valid", "test")
    )
    model = ComplEx(
        triples_factory=train,
        embedding_dim=256,
        loss="crossentropy",
        regularizer=LpRegularizer,
        random_seed=0,
        regularizer_kwargs={"weight": 0.05, "p": 3.0},
        entity_initializer="xavier_normal",
        relation_initializer="xavier_normal",
    )
    loop = LCWATrainingLoop(
        model=model, triples_factory=train, optimizer=torch.optim.Adagrad(model.parameters(), lr=0.1)
    )
    training_seconds = 0.0
    epochs = 0
    while training_seconds < float(budget_seconds):
        epochs += 5
        start = time.perf_counter()
        loop.train(train, num_epochs=epochs, batch_size=1024, continue_training=epochs > 5, use_tqdm=False)
        training_seconds += time.perf_counter() - start
        scores = RankBasedEvaluator().evaluate(
            model,
            test.mapped_triples,
            additional_filter_triples=[train.mapped_triples, valid.mapped_triples],
            batch_size=256,
            use_tqdm=False,
        )
        print(f"| {epochs} | {training_seconds:.0f} | {scores.get_metric('mrr'):.3f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
