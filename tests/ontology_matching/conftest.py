import pytest

import graphweld
from tests.ontology_matching.support import LEFT_NS, RIGHT_NS


@pytest.fixture
def write_ontologies(write_file):
    """Writes two Turtle files, in each of which the prefix `x:` is the file's own namespace."""

    def write_pair(left_turtle, right_turtle):
        prefixes = (
            "@prefix schema: <http://schema.org/> . @prefix obo: <http://www.geneontology.org/formats/oboInOwl#> . "
            f"@prefix a: <{LEFT_NS}> . @prefix b: <{RIGHT_NS}> ."
        )
        return [
            write_file("a.ttl", f"{prefixes} @prefix x: <{LEFT_NS}> . {left_turtle}"),
            write_file("b.ttl", f"{prefixes} @prefix x: <{RIGHT_NS}> . {right_turtle}"),
        ]

    return write_pair


@pytest.fixture
def match_turtle(write_ontologies):
    """Matches two Turtle texts, by default without the encoder."""

    def run_match(left_turtle, right_turtle, encoder="none", **options):
        return graphweld.match(*write_ontologies(left_turtle, right_turtle), encoder=encoder, **options)

    return run_match
