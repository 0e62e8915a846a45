"""Loads the text encoder that a run's `encoder` option names."""

from functools import cached_property
from pathlib import Path
from typing import Any

from graphweld.ml import text_encoder
from graphweld.runtime.progress import Notice
from graphweld.statements import Note, Severity
from graphweld.tasks.job import Job
from graphweld.tasks.option_schema import BUILT_IN_ENCODERS


class EncoderLoader:
    """`choice` is auto, none or a directory, which is validated immediately. `notes` collects lines for the summary."""

    def __init__(self, job: Job[Any], choice: str) -> None:
        self.job = job
        self.choice = choice
        self.notes: list[Note] = []
        self.explicit_encoder = None if choice in BUILT_IN_ENCODERS else text_encoder.TextEncoder(Path(choice))

    @cached_property
    def encoder(self) -> text_encoder.TextEncoder | None:
        """The encoder, or None if it is disabled or unavailable. The default one is downloaded on first use."""
        if self.choice != "auto":
            return self.explicit_encoder
        try:
            directory = text_encoder.fetch_default_encoder(self._announce_download, self.job.allows_download)
        except text_encoder.EncoderUnavailableError as error:
            text = (
                f"The encoder could not be downloaded ({error}), so synonyms and translations were missed. "
                "Try again online, or name its directory with --encoder."
            )
            self.notes.append(Note(text, Severity.WARNING))
            return None
        return text_encoder.TextEncoder(directory)

    def _announce_download(self, model_name: str) -> None:
        text = f"Downloading the encoder {model_name} (480 MB), this once. --encoder none runs without it."
        self.job.report_progress(Notice(text))
