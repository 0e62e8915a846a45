import pickle

import pytest

import graphweld
from graphweld import InputError, OptionError, ParseError, ResourceLimitError
from graphweld.plugins import PluginError
from tests.support import LIBRARY


@pytest.mark.parametrize(
    "error",
    [
        ParseError("a.ttl", 3, "bad token"),
        OptionError("seed", "an integer", "x", "Use 0."),
        ResourceLimitError("too deep"),
        PluginError("reader odd of broken", "ValueError: x"),
    ],
)
def test_errors_survive_pickling(error):
    actual = pickle.loads(pickle.dumps(error))
    assert type(actual) is type(error)
    assert str(actual) == str(error)
    assert vars(actual) == vars(error)


@pytest.mark.parametrize("error_class", [ParseError, OptionError, ResourceLimitError])
def test_input_error_catches_its_subclasses(error_class):
    assert issubclass(error_class, InputError)


def test_parse_error_has_the_path_and_the_line(write_file):
    path = write_file("broken.ttl", ":a :p :b .\n:a :p .\n")
    with pytest.raises(ParseError) as raised:
        graphweld.align(path)
    assert (raised.value.path, raised.value.line) == (str(path), 2)


def test_option_error_has_the_name_and_the_value():
    with pytest.raises(OptionError) as raised:
        graphweld.align(LIBRARY, top_k=0)
    assert (raised.value.name, raised.value.actual) == ("top_k", 0)
