"""Each option is declared once, and the `Engine` signatures and the command agree with the declarations."""

import argparse
import inspect
import json
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

from graphweld import Engine, InputError, OptionError
from graphweld.alignment.options import AlignOptions
from graphweld.cli.option_flags import add_option_flags, get_option_keywords
from graphweld.completion.options import CompleteOptions
from graphweld.conversion.options import ConvertOptions
from graphweld.pipeline.options import IntegrateOptions
from graphweld.pipeline.registry import TASKS
from graphweld.relation_prediction.options import RelateOptions
from graphweld.semantic_modeling.options import ModelOptions
from graphweld.tasks.option_schema import Option, list_option_fields

OPTIONS_CLASSES = {name: task.options_class for name, task in TASKS.items()}
OPTIONS_CLASSES |= {"integrate": IntegrateOptions, "model": ModelOptions, "convert": ConvertOptions}
DESTINATION_KEYWORDS = {"output", "format", "clusters", "entities", "lineage"}


@dataclass(frozen=True, kw_only=True)
class ExtendedAlignOptions(AlignOptions):
    round_limit: Annotated[int, Option("the maximum number of rounds", bounds=(1, 9))] = 5


def list_parameters(method_name, kind):
    parameters = inspect.signature(getattr(Engine, method_name)).parameters.values()
    return [parameter for parameter in parameters if parameter.kind is kind and parameter.name != "self"]


@pytest.mark.parametrize("task_name", OPTIONS_CLASSES)
def test_engine_keywords_match_the_declared_options(task_name):
    expected = {
        field.name: inspect.Parameter.empty if field.option.is_required else field.default
        for field in list_option_fields(OPTIONS_CLASSES[task_name])
    }
    keywords = list_parameters(task_name, inspect.Parameter.KEYWORD_ONLY)
    assert {item.name: item.default for item in keywords if item.name not in DESTINATION_KEYWORDS} == expected


@pytest.mark.parametrize("task_name", TASKS)
def test_engine_sources_match_the_registry(task_name):
    parameters = list_parameters(task_name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    expected = [(source.name, source.is_optional) for source in TASKS[task_name].source_arguments]
    assert [(parameter.name, parameter.default is None) for parameter in parameters] == expected


def test_one_declaration_gives_a_flag_a_check_and_a_method_keyword():
    parser = argparse.ArgumentParser()
    add_option_flags(parser, ExtendedAlignOptions)
    keywords = get_option_keywords(parser.parse_args(["--round-limit", "3"]), ExtendedAlignOptions)
    assert ExtendedAlignOptions(**keywords).get_method_keywords()["round_limit"] == 3
    with pytest.raises(OptionError, match="`round_limit` must be an integer from 1 to 9; got 10"):
        ExtendedAlignOptions(round_limit=10)


def test_new_option_with_its_default_changes_no_settings():
    assert ExtendedAlignOptions().to_settings() == AlignOptions().to_settings()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("threshold", 1.5),
        ("threshold", float("nan")),
        ("threshold", "0.5"),
        ("threshold", None),
        ("top_k", 0),
        ("top_k", 2.5),
        ("seed", -1),
        ("seed", "seeds.tsv"),
        ("device", "tpu"),
        ("cardinality", ["auto"]),
        ("classes", 7),
    ],
)
def test_invalid_value_is_rejected_by_name(name, value):
    with pytest.raises(OptionError) as raised:
        AlignOptions(**{name: value})
    assert raised.value.name == name


def test_queries_exclude_the_other_selections():
    with pytest.raises(InputError, match="`queries` cannot be combined"):
        CompleteOptions(queries=[("urn:a", "urn:p", "?")], check=True)


def test_settings_round_trip_through_json():
    expected = RelateOptions(among=["b", "a"], depth=np.int64(3), threshold=np.float32(0.5))
    assert RelateOptions.from_settings(json.loads(json.dumps(expected.to_settings()))) == expected


def test_settings_hold_the_text_of_a_rules_file(write_file):
    path = write_file("a.rules", "p(?a, ?b) -> p(?b, ?a)")
    settings = json.loads(json.dumps(CompleteOptions(rules=path).to_settings()))
    path.unlink()
    assert CompleteOptions.from_settings(settings).rules == (str(path), "p(?a, ?b) -> p(?b, ?a)")
