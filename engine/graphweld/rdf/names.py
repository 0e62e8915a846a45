"""The IRIs of the names in a file of head, relation and tail columns. They depend on nothing but the name.

These namespaces are part of the store format.
"""

import unicodedata
from urllib.parse import quote

import pyoxigraph as ox

from graphweld.rdf.vocabulary import PREFIXES

NAME_NAMESPACE = "urn:name:"
ENTITY_NAMESPACE = NAME_NAMESPACE + "entity/"
RELATION_NAMESPACE = NAME_NAMESPACE + "relation/"


def encode_name(name: str, namespace: str) -> str:
    """Return `name` if it is an IRI, its expansion if it has a built-in prefix, and else an IRI in `namespace`.

    >>> encode_name("/m/027rn", ENTITY_NAMESPACE), encode_name("<http://a.example/b>", ENTITY_NAMESPACE)
    ('urn:name:entity/%2Fm%2F027rn', 'http://a.example/b')
    """
    name = unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ").strip()
    if len(name) > 2 and name.startswith("<") and name.endswith(">"):
        name = name[1:-1]
    prefix, colon, local_name = name.partition(":")
    if colon:
        try:
            return ox.NamedNode(PREFIXES[prefix] + local_name if prefix in PREFIXES else name).value
        except ValueError:
            pass
    return namespace + quote(name, safe="")
