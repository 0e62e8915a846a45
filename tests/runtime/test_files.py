"""The detection of a table's encoding."""

import pytest

from graphweld.runtime import files

UNICODE_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("name\nZoë,東京\n", encoding) for encoding in UNICODE_ENCODINGS),
        ("name\nAnna\n", "utf-16-le"),
        ("Zoë\n", "cp1252"),
        ("€5\n", "cp1252"),
        ("“a”\n", "cp1252"),
        ("é\x81\n", "latin-1"),  # 0x81 is undefined in Windows-1252
        ("", "utf-8"),
    ],
)
def test_detected_encoding_restores_the_text(text, encoding, write_file):
    path = write_file("table.csv", text.encode(encoding))
    assert path.read_bytes().decode(files.detect_table_encoding(path)) == text


def test_encoding_is_detected_after_a_long_ascii_prefix(write_file):
    path = write_file("table.csv", b"a,b\n" * 2**19 + "Zoë\n".encode("cp1252"))
    assert files.detect_table_encoding(path) == "windows-1252"
