"""Persistence of trained models in a store's directory: one .npz file of named arrays each, loaded without pickle."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from graphweld.errors import StoreError
from graphweld.runtime import files
from graphweld.store.database import TEMPORARY_FILE_SUFFIX

if TYPE_CHECKING:
    import numpy as np

ArraysByName: TypeAlias = "dict[str, np.ndarray]"

MODEL_FORMAT_VERSION = 1
MODELS_DIRECTORY = "models"
_METADATA_KEYS = ("format", "digest")


class ModelStore:
    """The models of the store in `store_directory`. No file is written if that is None, or with `read_only`.

    Each model has a name, and a digest of the input that it was trained on. `cache` maps the name of each model that
    is in memory to its digest and a value that the caller chooses.
    """

    def __init__(self, store_directory: Path | None, read_only: bool = False) -> None:
        self.cache: dict[str, tuple[str, Any]] = {}
        self._directory = store_directory / MODELS_DIRECTORY if store_directory else None
        self._read_only = read_only

    def contains(self, name: str) -> bool:
        """Return whether the model `name` is in memory or on disk, with any digest."""
        path = self._get_path(name)
        return name in self.cache or (path is not None and path.exists())

    def list_names(self) -> list[str]:
        """Return the names of the models on disk, sorted."""
        return sorted(path.stem for path in self._directory.glob("*.npz")) if self._directory else []

    def read(self, name: str, digest: str) -> "ArraysByName | None":
        """Read the arrays of a model from disk. Returns None if it is absent or has another digest.

        Raises StoreError if the file is damaged or has a newer format.
        """
        import numpy as np

        path = self._get_path(name)
        if path is None or not path.exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as archive:
                version = int(archive["format"])
                if version > MODEL_FORMAT_VERSION:
                    raise StoreError(
                        f"The model {path} has format {version}, and this Graphweld reads formats up to "
                        f"{MODEL_FORMAT_VERSION}. Upgrade Graphweld to use it."
                    )
                if str(archive["digest"]) != digest:
                    return None
                return {key: archive[key] for key in archive.files if key not in _METADATA_KEYS}
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise StoreError(f"The model {path} is damaged ({error}). Delete it to have it trained again.") from error

    def write(self, name: str, digest: str, arrays: dict[str, Any]) -> None:
        """Write a model to disk atomically. `arrays` must not have the keys "format" and "digest"."""
        import numpy as np

        path = self._get_path(name)
        if path is None or self._read_only:
            return
        path.parent.mkdir(exist_ok=True)
        for orphaned_file in path.parent.glob(f".*{TEMPORARY_FILE_SUFFIX}"):  # of a process that was killed
            orphaned_file.unlink()
        with files.open_atomic_writer(path) as file:
            np.savez(file, format=MODEL_FORMAT_VERSION, digest=digest, **arrays)

    def read_cached(self, name: str, digest: str) -> "ArraysByName | None":
        """Return the arrays that `write_cached` stored, from memory or else from disk."""
        cached_digest, arrays = self.cache.get(name, ("", None))
        return arrays if cached_digest == digest else self.read(name, digest)

    def write_cached(self, name: str, digest: str, arrays: dict[str, Any]) -> None:
        """Write a model to disk, or keep it in `cache` if the store has no directory."""
        if self._directory is None:
            self.cache[name] = digest, arrays
        self.write(name, digest, arrays)

    def remove(self, name: str) -> None:
        """Remove the model `name` from memory and from disk, if it is present."""
        self.cache.pop(name, None)
        path = self._get_path(name)
        if path is not None and not self._read_only:
            path.unlink(missing_ok=True)

    def _get_path(self, name: str) -> Path | None:
        return self._directory / f"{name}.npz" if self._directory else None


class TrainingCheckpoint:
    """The state of an unfinished training, stored as the model `name`. `is_resumed` is whether `read` found one."""

    def __init__(self, model_store: ModelStore, name: str, digest: str) -> None:
        self.name = name
        self.is_resumed = False
        self._model_store = model_store
        self._digest = digest

    def read(self) -> "ArraysByName | None":
        """Return the last state that was written with this digest, or None."""
        arrays = self._model_store.read(self.name, self._digest)
        self.is_resumed = arrays is not None
        return arrays

    def write(self, arrays: ArraysByName) -> None:
        """Replace the stored state atomically."""
        self._model_store.write(self.name, self._digest, arrays)
