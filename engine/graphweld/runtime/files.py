"""Reads and writes whole files, with transparent compression and atomic replacement."""

import bz2
import gzip
import io
import json
import lzma
import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias, TypeGuard

from graphweld.errors import InputError, ParseError, ResourceLimitError
from graphweld.runtime import memory
from graphweld.runtime.locations import split_location

PathLike: TypeAlias = str | os.PathLike[str]

# Real RDF compresses by a factor of up to about 100. A file is refused if it expands beyond both of these limits.
MAX_EXPANSION_RATIO = 500
ALWAYS_EXPANDED_BYTES = 256 * 2**20

_DECOMPRESSION_CHUNK_BYTES = 2**24
_ENCODING_SAMPLE_BYTES = 2**20


class _CompressionCodec(NamedTuple):
    magic_number: bytes
    wrap_file: Callable[..., Any]  # (binary file, mode) -> a reader or a writer


_CODEC_BY_SUFFIX = {
    # Without a file name and a timestamp in the header, the same content gives the same bytes.
    ".gz": _CompressionCodec(b"\x1f\x8b", lambda file, mode: gzip.GzipFile("", mode, 6, file, mtime=0)),
    ".bz2": _CompressionCodec(b"BZh", bz2.BZ2File),
    ".xz": _CompressionCodec(b"\xfd7zXZ", lzma.LZMAFile),
}


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def get_uncompressed_name(path: PathLike) -> Path:
    """Return the file name of `path` without the extension of a compression format."""
    name = Path(Path(path).name)
    return name.with_suffix("") if name.suffix.lower() in _CODEC_BY_SUFFIX else name


def get_extension(path: PathLike) -> str:
    """Return the extension that identifies the file's format, in lower case.

    >>> get_extension("Data.TTL.gz")
    'ttl'
    """
    return get_uncompressed_name(path).suffix.lower().removeprefix(".")


# Reading


def read_bytes(path: PathLike) -> bytes:
    """Return the file's content, decompressed. Raises ParseError or ResourceLimitError."""
    try:
        with _open_local_file(path) as file:
            if codec := _detect_codec(file):
                return _decompress_file(path, file, codec)
            _require_read_memory(path, os.fstat(file.fileno()).st_size)
            return file.read()
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"the compressed data is broken ({error})"
        raise ParseError(path, None, cause) from error


def read_text(path: PathLike) -> str:
    """Return the content of a Unicode text file, decompressed. Raises ParseError or ResourceLimitError."""
    return decode_text(read_bytes(path), path)


def open_input(path: PathLike) -> IO[bytes]:
    """Open a file for reading. A compressed file is decompressed into memory; any other is streamed."""
    with _open_local_file(path) as file:
        is_compressed = _detect_codec(file) is not None
    return io.BytesIO(read_bytes(path)) if is_compressed else _open_local_file(path)


def check_expansion(path: PathLike, compressed_bytes: int, expanded_bytes: int) -> None:
    """Raise ResourceLimitError if the sizes indicate a decompression bomb."""
    if expanded_bytes > max(ALWAYS_EXPANDED_BYTES, MAX_EXPANSION_RATIO * compressed_bytes):
        raise ResourceLimitError(
            f"{path}: it expands more than {MAX_EXPANSION_RATIO} times. Decompress it if you trust it."
        )


def _open_local_file(path: PathLike) -> IO[bytes]:
    if str(path).startswith(("http:", "https:")):
        raise ParseError(path, None, "nothing is fetched from the network. Download the file first")
    try:
        return open(path, "rb")
    except OSError as error:
        raise ParseError(path, None, error.strerror or str(error)) from error


def _detect_codec(file: Any) -> _CompressionCodec | None:
    """Identify the compression of a buffered binary file by its magic number, without consuming any input."""
    header = file.peek(8)
    return next((codec for codec in _CODEC_BY_SUFFIX.values() if header.startswith(codec.magic_number)), None)


def _decompress_file(path: PathLike, file: IO[bytes], codec: _CompressionCodec) -> bytes:
    reader = codec.wrap_file(file, "rb")
    chunks = []
    expanded_bytes = 0
    while chunk := reader.read(_DECOMPRESSION_CHUNK_BYTES):
        chunks.append(chunk)
        expanded_bytes += len(chunk)
        check_expansion(path, file.tell(), expanded_bytes)
        _require_read_memory(path, expanded_bytes, allocated_bytes=expanded_bytes)
    return b"".join(chunks)


def _require_read_memory(path: PathLike, content_bytes: int, allocated_bytes: int = 0) -> None:
    required_bytes = memory.PEAK_BYTES_PER_FILE_BYTE * content_bytes - allocated_bytes
    memory.require_memory(required_bytes, f"Reading {path}", "Split the file")


# Decoding


def decode_text(data: bytes, name: object) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, and drop any byte order mark. `name` is the input's name in a ParseError."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        cause = f"the byte 0x{error.object[error.start]:02X} is not UTF-8. Save the file as UTF-8"
        raise ParseError(name, line_number, cause) from error


def detect_table_encoding(path: PathLike) -> str:
    """Return a table's encoding: a Unicode one, or else Windows-1252 or Latin-1, in which spreadsheets save text.

    The result is the first of these in which a sample is valid. A statistical detector such as charset-normalizer
    misreads short tables that have only a few non-ASCII characters.
    """
    sample = _read_encoding_sample(path)
    unicode_encoding = json.detect_encoding(sample)
    if unicode_encoding != "utf-8" or not sample:
        return unicode_encoding
    from bs4 import UnicodeDammit

    return UnicodeDammit(sample, ["utf-8", "windows-1252", "latin-1"]).original_encoding or unicode_encoding


def _read_encoding_sample(path: PathLike) -> bytes:
    """Return the first block of whole lines that is not plain ASCII, or no bytes if there is none."""
    with open_input(path) as file:
        while block := file.read(_ENCODING_SAMPLE_BYTES) + file.readline():
            if not block.isascii() or b"\0" in block[:4]:
                return block
    return b""


# Writing


def check_output_path(path: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Raise InputError if `path` cannot become a file or is one of `inputs`. Call it before a long job."""
    _check_file_location(path)
    if not os.path.exists(path):
        return
    for input_path in filter(None, inputs):
        for location in (input_path, split_location(input_path).location):
            if os.path.exists(location) and os.path.samefile(location, path):
                raise InputError(f"{path} is one of the inputs. Name another file to write.")


def open_output(target: Any) -> AbstractContextManager[IO[bytes]]:
    """Open a path with `open_atomic_writer`. A binary file is passed through, and stays open."""
    return open_atomic_writer(target) if is_path(target) else nullcontext(target)


@contextmanager
def open_atomic_writer(path: PathLike) -> Iterator[IO[bytes]]:
    """Yield a temporary file that is synced and renamed to `path` if the block succeeds, and removed otherwise.

    The content is compressed if the extension of `path` is that of a compression format.
    """
    _check_file_location(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
        with open(path, "wb") as file:
            yield file
        return
    target_path = Path(path).resolve()
    # The store recognizes by this pattern the temporary files that a killed process has left.
    temporary_path = target_path.with_name(f".{secrets.token_hex(6)}.draft")
    codec = _CODEC_BY_SUFFIX.get(Path(path).suffix.lower())
    try:
        with open(temporary_path, "xb") as file:
            if target_path.exists():
                temporary_path.chmod(target_path.stat().st_mode)
            with codec.wrap_file(file, "wb") if codec else nullcontext(file) as writer:
                yield writer
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def _check_file_location(path: PathLike) -> None:
    if Path(path).is_dir():
        raise InputError(f"{path} is a directory. Name a file to write.")
    if not Path(path).parent.is_dir():
        raise InputError(f"{path}: the directory {Path(path).parent} does not exist.")
