"""Tokenizes and validates untrusted SPARQL, so that it can neither reach the network nor overflow Oxigraph's stack."""

import re

import pyoxigraph as ox

from graphweld.errors import InputError, ParseError, ResourceLimitError
from graphweld.rdf.vocabulary import PREFIXES

# Oxigraph parses and plans recursively, and crashes the process at some multiple of these limits.
MAX_NESTING_DEPTH = 100
MAX_OPERATOR_COUNT = 2000

TOKEN_PATTERN = re.compile(
    r"""\"\"\"(?:[^"\\]|\\.|"(?!""))*+\"\"\" | '''(?:[^'\\]|\\.|'(?!''))*+'''  # long strings
    | "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+'                              # strings
    | <[^<>"{}|^`\x00-\x20]*+>                                                 # IRIs
    | \#[^\n\r]*                                                               # comments
    | [?$][\w\u00b7\u0300-\u036f\u203f\u2040]+                                 # variables
    | (?:[\w:%]|\\.)(?:[\w:%\u00b7\u0300-\u036f-]|\\.|\.+(?=[\w:%\\-]))*       # keywords, prefixed names, numbers
    | \S                                                                       # punctuation
    """,
    re.VERBOSE | re.DOTALL,
)
QUERY_KEYWORDS = frozenset({"SELECT", "ASK", "CONSTRUCT", "DESCRIBE"})
OPENING_BRACKETS = frozenset("{([")
CLOSING_BRACKETS = frozenset("})]")
_OPERATORS = OPENING_BRACKETS | frozenset("|&+-*/!^.;,<")
# Matches SERVICE and LOAD anywhere in a text. The groups exclude one letter of each word.
_NETWORK_KEYWORD = re.compile("(?i)(ser)v(ice)|(l)o(ad)")
_SERVICE_CLAUSE = re.compile(r"(?i)service(\s*silent)?")
_ERROR_POSITION = re.compile(r"error at (?P<line>\d+):(?P<column>\d+): (?P<cause>.*)", re.DOTALL)
_MAX_CAUSE_LENGTH = 120  # a longer cause is Oxigraph's list of all the tokens that it expected


def tokenize_sparql(text: str) -> list[str]:
    """Return the tokens of `text`, without comments.

    >>> tokenize_sparql('ASK { ?s rdfs:label "a # b" } # comment')
    ['ASK', '{', '?s', 'rdfs:label', '"a # b"', '}']
    """
    return [token for token in TOKEN_PATTERN.findall(text) if not token.startswith("#")]


def check_complexity(tokens: list[str]) -> None:
    """Raise ResourceLimitError if `tokens` exceed `MAX_NESTING_DEPTH` or `MAX_OPERATOR_COUNT`."""
    depth = 0
    operator_count = 0
    data_block_depth = None  # at which the current VALUES or DATA block ends; its rows cause no recursion
    for token in tokens:
        if token in OPENING_BRACKETS:
            depth += 1
        elif token in CLOSING_BRACKETS:
            depth -= 1
        if token.upper() in ("VALUES", "DATA"):
            data_block_depth = depth
        elif token == "}" and depth == data_block_depth:
            data_block_depth = None
        if data_block_depth is None and token in _OPERATORS:
            operator_count += 1
        if depth > MAX_NESTING_DEPTH:
            raise ResourceLimitError(f"The query is nested deeper than {MAX_NESTING_DEPTH} levels.")
        if operator_count > MAX_OPERATOR_COUNT:
            raise ResourceLimitError(
                f"The query has more than {MAX_OPERATOR_COUNT:,} patterns and operators. Put lists in VALUES."
            )


def may_access_network(text: str) -> bool:
    """Return whether `text` contains "service" or "load" at all. If so, it must pass `check_syntax` before it runs."""
    return bool(_NETWORK_KEYWORD.search(text))


def check_syntax(text: str, base_iri: str | None, is_update: bool = False, first_line: int = 1) -> None:
    """Raise ParseError for a syntax error, and InputError for SERVICE or LOAD. Lines are numbered from `first_line`.

    Oxigraph's own parser finds the two keywords: misspelling every occurrence of the words makes the text invalid
    only where they are keywords.
    """
    error = _find_offline_syntax_error(text, base_iri, is_update)
    if error is None:
        return
    if _find_offline_syntax_error(_SERVICE_CLAUSE.sub("graph", text), base_iri, is_update) is None:
        raise InputError("The query uses SERVICE, but queries never reach the network. Load that data first.")
    if is_update and "LOAD" in map(str.upper, tokenize_sparql(text)):
        raise InputError("LOAD is off: updates never reach the network or a file. Send the data itself.")
    raise convert_syntax_error(error, "The update" if is_update else "The query", first_line) from error


def convert_syntax_error(error: SyntaxError, label: str, first_line: int = 1) -> ParseError:
    """Convert Oxigraph's `error` in the text that `label` names, whose lines are numbered from `first_line`."""
    position = _ERROR_POSITION.match(error.msg)
    if not position:
        return ParseError(label, None, error.msg)
    cause = position["cause"]
    if len(cause) >= _MAX_CAUSE_LENGTH:
        cause = "Prefix not found" if "Prefix not" in cause else "syntax error"
    line = first_line + int(position["line"]) - 1
    return ParseError(label, line, f"{cause}, at or before column {position['column']}")


def _find_offline_syntax_error(text: str, base_iri: str | None, is_update: bool) -> SyntaxError | None:
    """Run `text` on an empty store, with SERVICE and LOAD misspelled, and return its syntax error if it has one."""
    offline_text = _NETWORK_KEYWORD.sub(r"\1\3q\2\4", text)
    execute = ox.Store().update if is_update else ox.Store().query
    try:
        execute(offline_text, base_iri=base_iri, prefixes=PREFIXES)
    except SyntaxError as error:
        return error
    except RuntimeError:  # an evaluation error, so the syntax is valid
        pass
    return None
