"""Splink's unsupervised training, by the steps of its tutorial: estimate the prior and u, run EM, predict."""

import logging
from typing import Any, NamedTuple

import pandas as pd
from splink import Linker, SettingsCreator

DETERMINISTIC_RULE_RECALL = 0.7  # the tutorial's guess
RANDOM_PAIR_COUNT = 1e6
MIN_MATCH_PROBABILITY = 0.5


class SplinkSetup(NamedTuple):
    comparisons: list[Any]
    prediction_rules: list[Any]  # the blocking rules that generate the candidate pairs
    training_rules: list[Any]  # the blocking rule of each EM pass
    deterministic_rules: list[Any]  # pairs that satisfy one are taken to match, to estimate the prior


def predict_links(tables: list[Any], setup: SplinkSetup) -> pd.DataFrame:
    """Link two registered `tables`, or deduplicate one. Returns subject, object and confidence, the best first."""
    link_type = "dedupe_only" if len(tables) == 1 else "link_only"
    settings = SettingsCreator(link_type, setup.comparisons, setup.prediction_rules)
    linker = Linker(tables, settings, log_level=logging.ERROR)
    linker.training.estimate_probability_two_random_records_match(setup.deterministic_rules, DETERMINISTIC_RULE_RECALL)
    linker.training.estimate_u_using_random_sampling(max_pairs=RANDOM_PAIR_COUNT, seed=0)
    for rule in setup.training_rules:
        linker.training.estimate_parameters_using_expectation_maximisation(rule)
    links = linker.inference.predict(threshold_match_probability=MIN_MATCH_PROBABILITY).as_pandas_dataframe()
    links = links.sort_values("match_weight", ascending=False)[["unique_id_l", "unique_id_r", "match_probability"]]
    return links.set_axis(["subject", "object", "confidence"], axis="columns")
