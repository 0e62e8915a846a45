"""The location of a source: a path or a URL, optionally followed by `#` and the name of a sheet or table."""

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

_PUBLIC_PARAMETERS = {"default-graph-uri"}  # they select data; any other parameter may be a key


class SplitLocation(NamedTuple):
    location: str
    part: str | None


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"[A-Za-z][\w+.-]+://", source))


def split_location(source: object) -> SplitLocation:
    """Split `FILE#part`. A `#` in the name of an existing file, or in a URL's password, is no separator.

    >>> split_location("shop.xlsx#Orders")
    SplitLocation(location='shop.xlsx', part='Orders')
    """
    text = str(source)
    location, separator, part = text.rpartition("#")
    if separator and not os.path.exists(text) and not (is_url(text) and "@" in part):
        return SplitLocation(location, part)
    return SplitLocation(text, None)


def strip_credentials(url: str) -> str:
    """Remove the user, the password and the parameters that may hold a key. Raises ValueError for a malformed host.

    >>> strip_credentials("postgresql://me:p/w@db:5432/shop?password=x")
    'postgresql://db:5432/shop'
    """
    scheme, _, remainder = url.partition("://")
    if scheme.lower() in ("http", "https"):
        parts = urlsplit(url)
        query = urlencode([(name, value) for name, value in parse_qsl(parts.query) if name in _PUBLIC_PARAMETERS])
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="").geturl()
    # A database's password need not be percent-encoded, so everything up to the last @ may belong to it.
    host_and_path = re.sub(r"[?&]password=.*", "", remainder).rpartition("@")[2]
    return urlsplit(f"{scheme}://{host_and_path}")._replace(query="").geturl()
