"""Recognizes the fields that hold names by the names of their properties, in the languages of `features.literals`.

Values alone cannot tell that a changed address still describes one person, and a changed first name another.
"""

from urllib.parse import unquote

import numpy as np
import polars as pl

from graphweld.alignment.features import normalize_term_names
from graphweld.features.text import normalize_texts

_NAME_WORDS = "name|title|label|nom|titre|titel|bezeichnung|nombre|titulo|nome|titolo"
_NAME_PATTERN = f"^(full|display)?({_NAME_WORDS})(complet[o]?)?$"
_QUALIFIED_NAME_PATTERN = "^[a-z]+(name|title)$"
_NAME_PART_PATTERN = (
    "^((first|given|fore|f|last|sur|family|l|vor|nach|familien)names?|prenom|nomdefamille|apellidos?|cognome)$"
)


def find_name_fields(paths: pl.Series) -> np.ndarray:
    """Mask the fields that name their entity. A qualified one, such as `product_name`, counts if there is no other.

    >>> find_name_fields(pl.Series(["", "<http://a.org/title>", "<http://a.org/director_name>"])).tolist()
    [False, True, False]
    """
    names = _normalize_property_names(paths)
    name_mask = names.str.contains(_NAME_PATTERN)
    qualified_mask = names.str.contains(_QUALIFIED_NAME_PATTERN)
    if not name_mask.any() and qualified_mask.sum() == 1 and not find_name_part_fields(paths).any():
        return qualified_mask.to_numpy()
    return name_mask.to_numpy()


def find_name_part_fields(paths: pl.Series) -> np.ndarray:
    """Mask the fields that hold a given name or a surname."""
    return _normalize_property_names(paths).str.contains(_NAME_PART_PATTERN).to_numpy()


def _normalize_property_names(paths: pl.Series) -> pl.Series:
    """Return the letters of each path that is a single property, and an empty text for a longer path."""
    names = pl.Series([unquote(name) for name in normalize_term_names(paths)], dtype=pl.String)
    letters = normalize_texts(names).str.replace_all(" ", "", literal=True)
    return pl.select(pl.when(~paths.str.contains(" ", literal=True)).then(letters).otherwise(pl.lit(""))).to_series()
