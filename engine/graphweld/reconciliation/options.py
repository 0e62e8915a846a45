"""The options of `link`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from graphweld.errors import InputError, OptionError
from graphweld.rdf.vocabulary import EQUIVALENCE_PREDICATES, PREFIXES, RESERVED_NAMESPACE
from graphweld.tasks.option_schema import Option, OptionKind, OptionRole
from graphweld.tasks.options import MethodOption, TaskOptions
from graphweld.tasks.record_options import BaseOption, KeyOption


@dataclass(frozen=True, kw_only=True)
class LinkOptions(TaskOptions):
    method: MethodOption = "lookup"
    column: Annotated[
        str | None,
        Option("the column whose cells name entities", OptionRole.IDENTITY, metavar="NAME", is_required=True),
    ] = None
    property: Annotated[
        str | None,
        Option(
            "the property from a row to its entity (default: ref/COLUMN in the table's namespace)",
            OptionRole.IDENTITY,
            metavar="IRI",
        ),
    ] = None
    classes: Annotated[
        Sequence[str],
        Option(
            "link only to entities of this class, by IRI or name",
            kind=OptionKind.NAMES,
            flag="--class",
            metavar="CLASS",
        ),
    ] = ()
    name_properties: Annotated[
        Sequence[str],
        Option(
            "the property or column of GRAPH to look the cells up in (default: names, and codes that fit)",
            kind=OptionKind.NAMES,
            flag="--name-property",
            metavar="NAME",
        ),
    ] = ()
    ignore: Annotated[
        Sequence[str],
        Option("a column or property that is no context", kind=OptionKind.NAMES, metavar="[SOURCE:]NAME"),
    ] = ()
    key: KeyOption = ()
    base: BaseOption = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.property is not None:
            object.__setattr__(self, "property", _parse_link_property(self.property))

    def get_values(self, *roles: OptionRole) -> dict[str, Any]:
        """A column is named in any letter case, so the run id ignores the case."""
        values = super().get_values(*roles)
        if roles == (OptionRole.IDENTITY,) and self.column:
            values["column"] = self.column.casefold()
        return values


def _parse_link_property(text: str) -> str:
    """Return the IRI of a standard prefixed name or an absolute IRI. Raises OptionError."""
    from graphweld.rdf.terms import parse_iri  # Oxigraph would slow --help

    prefix, _, local_name = text.partition(":")
    try:
        iri = parse_iri(PREFIXES[prefix] + local_name if prefix in PREFIXES else text)
    except InputError as error:
        raise OptionError("property", "an absolute IRI", text) from error
    if iri in EQUIVALENCE_PREDICATES:
        remedy = "A row is not the entity that one of its cells names. Use align for rows that are."
        raise OptionError("property", "a property other than an equivalence", text, remedy)
    if iri.startswith(RESERVED_NAMESPACE):
        raise OptionError("property", f"outside the namespace {RESERVED_NAMESPACE}", text)
    if not iri.partition(":")[2].startswith("//") and not iri.startswith(("urn:", "tag:")):
        raise OptionError("property", "an absolute IRI", text, f"The known prefixes are {', '.join(PREFIXES)}.")
    return iri
