"""Small ontologies for the tests of `match`."""

import re

from tests.support import EX

LEFT_NS = EX + "a#"
RIGHT_NS = EX + "b#"


def get_matched_names(result):
    """Return a result's asserted pairs, without their namespaces."""
    return {
        (statement.subject.removeprefix(LEFT_NS), statement.object.removeprefix(RIGHT_NS))
        for statement in result.asserted
    }


def declare_classes(names):
    """Return the Turtle that declares each of the space-separated `names` as a class in the namespace `x:`."""
    return "".join(f"x:{name} a owl:Class . " for name in names.split())


def get_relations(result):
    """Return a result's asserted statements as (subject, predicate's local name, object), with a: and b: prefixes."""

    def abbreviate_name(iri):
        return iri.replace(LEFT_NS, "a:").replace(RIGHT_NS, "b:")

    return {
        (abbreviate_name(statement.subject), statement.predicate.rpartition("#")[2], abbreviate_name(statement.object))
        for statement in result.asserted
    }


def make_name(label):
    return re.sub(r"\W+", "_", label)


def format_hierarchy(children_by_parent):
    """Return the Turtle of labelled classes in the namespace `x:`, whose local names come from `make_name`."""
    labels = {label for parent, children in children_by_parent.items() for label in (parent, *children)}
    axioms = [f'x:{make_name(label)} a owl:Class ; rdfs:label "{label}" . ' for label in sorted(labels)]
    for parent, children in children_by_parent.items():
        axioms += [f"x:{make_name(child)} rdfs:subClassOf x:{make_name(parent)} . " for child in children]
    return "".join(axioms)
