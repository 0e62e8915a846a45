"""The table [survivorship] of a configuration file, which says which of a cluster's values make its golden record."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

from graphweld.errors import ParseError
from graphweld.runtime.suggestions import suggest_similar_names

SURVIVORSHIP_TABLE = "survivorship"
_RULE_SETTINGS = "rule", "sources", "date"


class Strategy(StrEnum):
    MOST_FREQUENT = auto()
    PREFERRED_SOURCE = auto()
    NEWEST = auto()
    LONGEST = auto()


class SurvivorshipRule(NamedTuple):
    strategy: Strategy = Strategy.MOST_FREQUENT
    sources: tuple[str, ...] = ()  # names or positions, by descending preference; this order also breaks ties
    date_columns: tuple[str, ...] = ()  # they hold the time of a record's last change


@dataclass(frozen=True)
class SurvivorshipRules:
    default_rule: SurvivorshipRule = field(default_factory=SurvivorshipRule)
    rule_by_column: Mapping[str, SurvivorshipRule] = field(default_factory=dict)
    column_groups: tuple[tuple[str, ...], ...] = ()  # the values of each group come from one record
    settings: Mapping[str, Any] = field(default_factory=dict)  # the table itself, which is how the rules are stored

    def list_rules(self) -> list[SurvivorshipRule]:
        return [self.default_rule, *self.rule_by_column.values()]

    def list_date_columns(self) -> list[str]:
        return sorted({name for rule in self.list_rules() for name in rule.date_columns})


def parse_survivorship(settings: Any, label: object) -> SurvivorshipRules:
    """Parse the table [survivorship] of the file `label`. Raises ParseError.

    >>> rules = parse_survivorship({"date": "updated", "columns": {"email": "newest"}}, "rules.toml")
    >>> rules.rule_by_column["email"]
    SurvivorshipRule(strategy=<Strategy.NEWEST: 'newest'>, sources=(), date_columns=('updated',))
    """
    parser = _SettingsParser(label)
    parser.check_table(SURVIVORSHIP_TABLE, settings, (*_RULE_SETTINGS, "columns", "together"))
    default_rule = parser.parse_rule(SURVIVORSHIP_TABLE, settings, SurvivorshipRule())

    column_settings = settings.get("columns", {})
    parser.check_table(f"{SURVIVORSHIP_TABLE}.columns", column_settings)
    rule_by_column = {}
    for name, value in column_settings.items():
        path = f"{SURVIVORSHIP_TABLE}.columns.{name}"
        rule_settings = {"rule": value} if isinstance(value, str) else value
        parser.check_table(path, rule_settings, _RULE_SETTINGS)
        if not rule_settings:
            raise ParseError(label, None, f"{path} needs a rule, sources or a date; got an empty table")
        implied_rule = Strategy.NEWEST if "date" in rule_settings else Strategy.PREFERRED_SOURCE
        rule_by_column[name] = parser.parse_rule(path, {"rule": implied_rule, **rule_settings}, default_rule)

    groups = settings.get("together", [])
    path = f"{SURVIVORSHIP_TABLE}.together"
    if not isinstance(groups, list | tuple) or not all(isinstance(group, list | tuple) for group in groups):
        raise ParseError(label, None, f'{path} must be a list of lists, as in [["street", "city"]]; got {groups!r}')
    column_groups = tuple(parser.parse_names(path, group) for group in groups)
    return SurvivorshipRules(default_rule, rule_by_column, column_groups, settings)


def parse_name_list(label: object, path: str, value: Any) -> tuple[str, ...]:
    """Return the strings of the setting `path` of the file `label`, which holds one or a list. Raises ParseError."""
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ParseError(label, None, f"{path} must be a string or a list of strings; got {value!r}")
    return tuple(names)


class _SettingsParser:
    def __init__(self, label: object) -> None:
        self._label = label

    def check_table(self, path: str, table: Any, known_settings: Collection[str] | None = None) -> None:
        if not isinstance(table, Mapping) or not all(isinstance(setting, str) for setting in table):
            raise ParseError(self._label, None, f"{path} must be a table; got {table!r}")
        for setting in table:
            if known_settings is not None and setting not in known_settings:
                suggestions = suggest_similar_names(setting, known_settings)
                raise ParseError(self._label, None, f"there is no setting {path}.{setting}. {suggestions}")

    def parse_names(self, path: str, value: Any) -> tuple[str, ...]:
        return parse_name_list(self._label, path, value)

    def parse_rule(self, path: str, table: Mapping[str, Any], defaults: SurvivorshipRule) -> SurvivorshipRule:
        rule_name = table.get("rule", defaults.strategy)
        try:
            strategy = Strategy(str(rule_name).lower().replace("-", "_").replace(" ", "_"))
        except ValueError as error:
            cause = f"the rule of {path} must be one of {', '.join(Strategy)}; got {rule_name!r}"
            raise ParseError(self._label, None, cause) from error
        rule = SurvivorshipRule(
            strategy,
            self.parse_names(f"{path}.sources", table.get("sources", defaults.sources)),
            self.parse_names(f"{path}.date", table.get("date", defaults.date_columns)),
        )
        if strategy is Strategy.NEWEST and not rule.date_columns:
            cause = f'{path} has the rule newest, which needs the column of the records\' dates, as in date = "updated"'
            raise ParseError(self._label, None, cause)
        return rule
