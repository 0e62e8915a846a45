"""The syntax of the OBO flat file format, versions 1.0 to 1.4: frames, clauses and their tokens.

fastobo is not used, because it accepts only the strict grammar of 1.4: it rejects valid 1.2, and published ontologies.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from graphweld.errors import InputError, ParseError

HEADER_FRAME_TYPE = ""

_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_FRAME_START = re.compile(r"\[\s*([^\]\s]+)\s*\]\s*(?:!.*)?")
_CLAUSE = re.compile(r"([^\s:]+)\s*:\s*(.*)")
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_QUALIFIER = rf'([^\s=,{{}}"]++)\s*+=\s*+({_QUOTED}|[^\s,{{}}"]++)'
_QUALIFIER_BLOCK = re.compile(rf"\{{\s*+(?:{_QUALIFIER}[\s,]*+)++\}}(?=\s*+(?:!|$))")
# These two match a value up to its comment. Quotes are ordinary characters in free text, such as a name.
_TEXT_VALUE = re.compile(rf"(?:\\.|{_QUALIFIER_BLOCK.pattern}|[^!]|(?<=\S)!)*+")
_TOKEN_VALUE = re.compile(rf'(?:\\.|{_QUOTED}|\[[^\[\]"]*+\]|[^!]|(?<=\S)!(?=\S))*+')
_FREE_TEXT_TAGS = frozenset({"name", "comment", "remark", "created_by", "saved-by", "auto-generated-by", "owl-axioms"})
_TOKEN = re.compile(rf'({_QUOTED})|\[((?:\\.|{_QUOTED}|[^\]])*+)\]|((?:\\.|[^\s"\[])(?:\\.|[^\s"])*+)|\S')
_XREF_LIST_ITEM = re.compile(rf'((?:\\.|[^,"{{])++)(?:{_QUOTED}|\{{[^}}]*+\}}|\s)*+')
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t", "W": " "}


class Tokens(NamedTuple):
    """The parts of a clause's value, unescaped, each kind in its order of occurrence."""

    words: list[str]  # identifiers and keywords
    strings: list[str]  # what is in double quotes
    xrefs: list[str]  # the identifiers in square brackets


class Clause(NamedTuple):
    """A tag-value pair."""

    tag: str
    value: str  # still escaped, without the qualifiers and the comment
    qualifiers: list[tuple[str, str]]
    line_number: int

    @property
    def text(self) -> str:
        """The value as free text."""
        return _unescape_text(self.value)

    def split_tokens(self) -> Tokens:
        """Raises InputError for a quote or a bracket that is not closed."""
        tokens = Tokens([], [], [])
        for match in _TOKEN.finditer(self.value):
            string, xref_list, word = match.groups()
            if string:
                tokens.strings.append(_unescape_text(string[1:-1]))
            elif word:
                tokens.words.append(_unescape_text(word))
            elif xref_list is not None:
                tokens.xrefs.extend(
                    filter(None, map(str.strip, map(_unescape_text, _XREF_LIST_ITEM.findall(xref_list))))
                )
            else:
                raise InputError(f"a {match[0]} in the value of {self.tag} is not closed")
        return tokens


@dataclass
class Frame:
    """The header, or a stanza such as [Term]."""

    type: str  # in lower case
    line_number: int
    clauses: list[Clause] = field(default_factory=list)

    def list_clauses(self, tag: str) -> list[Clause]:
        return [clause for clause in self.clauses if clause.tag == tag]

    def find_text(self, tag: str) -> str | None:
        """Return the value of the first clause with `tag`, or None."""
        return next((clause.text for clause in self.clauses if clause.tag == tag), None)


def parse_frames(text: str, source_label: object) -> list[Frame]:
    """Return the header, and then the stanzas. Raises ParseError for a line that is neither a clause nor a stanza."""
    frames = [Frame(HEADER_FRAME_TYPE, 1)]
    for line_number, line in _iter_logical_lines(text):
        if frame_start := _FRAME_START.fullmatch(line):
            frames.append(Frame(frame_start[1].lower(), line_number))
        elif clause := _CLAUSE.fullmatch(line):
            frames[-1].clauses.append(_parse_clause(clause[1], clause[2], line_number))
        else:
            cause = f"expected a clause such as 'name: leaf' or a stanza such as [Term], but got {line[:80]!r}"
            raise ParseError(source_label, line_number, cause)
    return frames


def _iter_logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is neither empty nor a comment. A backslash continues a line."""
    continued_parts: list[str] = []
    for line_number, line in enumerate(_LINE_BREAK.split(text + "\n"), 1):
        is_comment = not continued_parts and line.lstrip().startswith("!")
        if is_comment:
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            continued_parts.append(line[:-1])
            continue
        if logical_line := "".join([*continued_parts, line]).strip():
            yield line_number - len(continued_parts), logical_line
        continued_parts.clear()


def _parse_clause(tag: str, value: str, line_number: int) -> Clause:
    if "!" in value:
        value_match = (_TEXT_VALUE if tag in _FREE_TEXT_TAGS else _TOKEN_VALUE).match(value)
        assert value_match  # both patterns match the empty string
        value = value_match[0].rstrip()
    qualifiers = []
    block = _QUALIFIER_BLOCK.search(value) if value.endswith("}") else None
    if block and not value.endswith("\\", 0, block.start()):
        qualifiers = [
            (name, _unescape_text(text[1:-1] if text.startswith('"') else text))
            for name, text in re.findall(_QUALIFIER, block[0])
        ]
        value = value[: block.start()].rstrip()
    return Clause(tag, value, qualifiers, line_number)


def _unescape_text(text: str) -> str:
    if "\\" not in text:
        return text
    return _ESCAPE.sub(lambda match: _ESCAPED_CHARACTERS.get(match[1], match[1]), text)
