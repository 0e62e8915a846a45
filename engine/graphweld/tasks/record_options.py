"""The options that name columns and properties, which `align` and `integrate` share, and their TOML file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from graphweld.errors import OptionError, ParseError
from graphweld.runtime.suggestions import suggest_similar_names
from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import DeclaredOptions
from graphweld.tasks.survivorship_options import (
    SURVIVORSHIP_TABLE,
    SurvivorshipRules,
    parse_name_list,
    parse_survivorship,
)

_SOURCE_SETTINGS = "key", "ignore"  # in a table [sources.NAME]
_SETTINGS = *_SOURCE_SETTINGS, "must_agree"
_SOURCES_TABLE = "sources"

KeyOption = Annotated[
    Sequence[str],
    Option("the column that identifies a table's rows", OptionRole.INPUT, OptionKind.NAMES, metavar="[SOURCE:]COLUMN"),
]
BaseOption = Annotated[str | None, Option("the start of the IRIs of a table's rows", OptionRole.INPUT, metavar="IRI")]


@dataclass(frozen=True, kw_only=True)
class RecordOptions(DeclaredOptions):
    """On construction, `config` is merged into the other options, so that no stored run depends on it.

    What remains in `config` is the table [survivorship], or None.
    """

    key: KeyOption = ()
    base: BaseOption = None
    ignore: Annotated[
        Sequence[str],
        Option("a column or property that is no evidence for links", kind=OptionKind.NAMES, metavar="[SOURCE:]NAME"),
    ] = ()
    must_agree: Annotated[
        Sequence[str],
        Option(
            "forbid links between records that differ in this column or property",
            kind=OptionKind.NAMES,
            metavar="NAME[=NAME]",
        ),
    ] = ()
    config: Annotated[
        Any,
        Option("a TOML file with key, ignore, must_agree and survivorship rules", OptionRole.INPUT, OptionKind.CONFIG),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.config is None:
            return
        names_by_option, rules = read_config(self.config)
        for name, values in names_by_option.items():
            if name != "key" or not self.key:  # further key columns would make a composite key
                object.__setattr__(self, name, tuple(sorted({*getattr(self, name), *values})))
        object.__setattr__(self, "config", {SURVIVORSHIP_TABLE: rules.settings} if rules else None)

    @property
    def survivorship(self) -> SurvivorshipRules | None:
        return read_config(self.config or {}).survivorship


class Config(NamedTuple):
    names_by_option: dict[str, list[str]]
    survivorship: SurvivorshipRules | None  # None if the file has no such table


def read_config(config: Any) -> Config:
    """Read a TOML file or the equivalent mapping. Raises ParseError.

    >>> read_config({"must-agree": "born", "sources": {"crm": {"ignore": ["notes"]}}}).names_by_option
    {'key': [], 'ignore': ['crm:notes'], 'must_agree': ['born']}
    """
    is_mapping = isinstance(config, Mapping)
    label = "`config`" if is_mapping else config
    document = dict(config) if is_mapping else _parse_toml(config)
    rules = parse_survivorship(document.pop(SURVIVORSHIP_TABLE), label) if SURVIVORSHIP_TABLE in document else None
    sources = document.pop(_SOURCES_TABLE, {})
    if not isinstance(sources, Mapping) or not all(isinstance(table, Mapping) for table in sources.values()):
        raise ParseError(label, None, f"{_SOURCES_TABLE} must hold one table for each source, as in [sources.NAME]")

    names_by_option: dict[str, list[str]] = {name: [] for name in _SETTINGS}
    for source_name, table in ((None, document), *sources.items()):
        is_global = source_name is None
        for setting, value in table.items():
            path = setting if is_global else f"{_SOURCES_TABLE}.{source_name}.{setting}"
            option_name = str(setting).replace("-", "_")
            known_settings = (*_SETTINGS, _SOURCES_TABLE, SURVIVORSHIP_TABLE) if is_global else _SOURCE_SETTINGS
            if option_name not in known_settings:
                suggestions = suggest_similar_names(option_name, known_settings)
                raise ParseError(label, None, f"there is no setting {path}. {suggestions}")
            names = parse_name_list(label, path, value)
            names_by_option[option_name] += [name if is_global else f"{source_name}:{name}" for name in names]
    return Config(names_by_option, rules)


def _parse_toml(path: Any) -> dict[str, Any]:
    import tomllib

    from graphweld.runtime import files

    if not files.is_path(path):
        raise OptionError("config", "the path of a TOML file, or a mapping", path)
    try:
        return tomllib.loads(files.read_text(path))
    except tomllib.TOMLDecodeError as error:
        line_match = re.search(r"at line (\d+)", str(error))
        raise ParseError(path, int(line_match[1]) if line_match else None, f"invalid TOML: {error}") from error
    except RecursionError as error:
        raise ParseError(path, None, "the TOML is nested too deeply") from error
