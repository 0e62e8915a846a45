"""The kinds of literal value that are compared in different ways."""

from enum import IntEnum


class ValueKind(IntEnum):
    """What a literal was parsed as. Arrays and dataframes hold the integer codes."""

    TEXT = 0
    NUMBER = 1
    DATE = 2
    COORDINATES = 3
