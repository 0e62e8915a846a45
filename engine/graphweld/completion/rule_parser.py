"""Parses a user's file of weighted rules."""

import re

from graphweld.completion.features import Vocabulary
from graphweld.completion.models.grounding import VARIABLE_PREFIX, Atom, WeightedRule
from graphweld.errors import InputError, ParseError, ResourceLimitError
from graphweld.features.term_resolver import TermResolver
from graphweld.rdf.vocabulary import RDF_TYPE

DEFAULT_RULE_WEIGHT = 10.0
MAX_BODY_ATOMS = 6
MAX_QUOTED_LENGTH = 80  # characters of the input in an error message

_COMMENT = re.compile(r"(^|\s)#.*")
_RULE = re.compile(r"(?:(?P<weight>\d{1,6}(?:\.\d+)?)\s*:\s*)?(?P<text>.*?)(?:\^(?P<exponent>[12]))?")
_CONJUNCTION = re.compile(r"(?<=\))\s*&")
_TERM = r"\s*(<[^<>\s]*>|[^\s(),&!<>]+)\s*"
_ATOM = re.compile(rf"\s*(!?){_TERM}\({_TERM}(?:,{_TERM})?\)\s*")


def parse_rules(text: str, path: object, vocabulary: Vocabulary) -> list[WeightedRule]:
    """Parse one rule from each line of `text`, such as `5: spouse(?a, ?b) & child(?a, ?c) -> child(?b, ?c)`.

    Raises ParseError, with `path` and the line, for invalid syntax or a name that `vocabulary` lacks.
    """
    parser = _RuleParser(vocabulary)
    rules = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if rule_text := _COMMENT.sub("", line).strip():
            try:
                rules.append(parser.parse_rule(rule_text))
            except InputError as error:
                raise ParseError(path, line_number, str(error)) from error
    return rules


class _RuleParser:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._relation_resolver = TermResolver(vocabulary.relations, "relation")
        self._entity_resolver = TermResolver(vocabulary.entities, "entity")

    def parse_rule(self, line: str) -> WeightedRule:
        """Parse `[weight:] atom & … -> head [^1]`, where the head is an atom, a negated atom or `false`."""
        match = _RULE.fullmatch(line)
        assert match  # every line matches
        body_text, arrow, head_text = match["text"].rpartition("->")
        if not arrow:
            raise InputError("a rule needs ->, as in: spouse(?a, ?b) -> spouse(?b, ?a)")
        atom_texts = _CONJUNCTION.split(body_text)
        if len(atom_texts) > MAX_BODY_ATOMS:
            raise ResourceLimitError(f"a rule may have at most {MAX_BODY_ATOMS} conditions; got {len(atom_texts)}")
        body = tuple(map(self._parse_atom, atom_texts))

        head = None
        head_text = head_text.strip()
        if head_text != "false":
            head = self._parse_atom(head_text, allow_negation=True)
            _check_variables_are_bound(head, body)
            if head_text.startswith("!"):  # body -> !head is equivalent to body & head -> false
                body = (*body, head)
                head = None
        weight = float(match["weight"] or DEFAULT_RULE_WEIGHT)
        return WeightedRule(match["text"].strip(), weight, body, head, is_squared=match["exponent"] != "1")

    def _parse_atom(self, text: str, allow_negation: bool = False) -> Atom:
        """Parse relation(subject, object), or Class(subject), which stands for rdf:type(subject, Class)."""
        match = _ATOM.fullmatch(text)
        if not match or (match[1] and not allow_negation):
            raise InputError(f"expected relation(?a, ?b) or Class(?a), but found {text.strip()[:MAX_QUOTED_LENGTH]!r}")
        _, relation_name, subject_name, object_name = match.groups()
        if object_name is None:
            object_name = relation_name
            relation_name = RDF_TYPE
        subject = self._resolve_term(subject_name)
        object_ = self._resolve_term(object_name)
        return Atom(self._relation_resolver.resolve_index(relation_name), subject, object_)

    def _resolve_term(self, name: str) -> str | int:
        return name if name.startswith(VARIABLE_PREFIX) else self._entity_resolver.resolve_index(name)


def _check_variables_are_bound(head: Atom, body: tuple[Atom, ...]) -> None:
    body_terms = {term for atom in body for term in (atom.subject, atom.object)}
    for term in (head.subject, head.object):
        if isinstance(term, str) and term not in body_terms:
            raise InputError(f"{term} stands only after the ->; every variable must also occur in a condition")
