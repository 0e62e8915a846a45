"""When `match` uses the text encoder, and what it reports without one."""

import os
import subprocess
import sys

from graphweld.ml.text_encoder import TextEncoder
from graphweld.statements import Severity
from tests.ontology_matching.support import declare_classes, get_matched_names

GERMAN_TURTLE = "".join(
    f'x:c{index} a owl:Class ; rdfs:label "{label}"@de . '
    for index, label in enumerate(["Hund", "Krankenhaus", "Flugzeug", "Regierung", "Zwiebel"])
)
ENGLISH_TURTLE = declare_classes("Dog Hospital Airplane Government Violin")


def test_encoder_matches_across_languages(match_turtle, encoder_directory):
    expected = {("c0", "Dog"), ("c1", "Hospital"), ("c2", "Airplane"), ("c3", "Government")}
    assert get_matched_names(match_turtle(GERMAN_TURTLE, ENGLISH_TURTLE, encoder="auto")) == expected
    assert get_matched_names(match_turtle(GERMAN_TURTLE, ENGLISH_TURTLE, encoder=encoder_directory)) == expected


def test_different_languages_without_the_encoder_give_a_warning(match_turtle):
    result = match_turtle(GERMAN_TURTLE, ENGLISH_TURTLE)
    assert "different languages" in result.summary
    assert [note.severity for note in result.run.summary if "different languages" in note] == [Severity.WARNING]


def test_encoder_reads_known_texts_from_its_cache(encoder_directory, monkeypatch):
    vectors = TextEncoder(encoder_directory)(["a dog", "ein Hund", "a dog"])
    assert vectors[0] @ vectors[1] > 0.9
    monkeypatch.setattr(TextEncoder, "_encode_uncached", None)
    assert (TextEncoder(encoder_directory)(["ein Hund"]) == vectors[1]).all()


def test_offline_run_continues_without_the_encoder(write_ontologies, tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    paths = write_ontologies(GERMAN_TURTLE + declare_classes("Violin"), ENGLISH_TURTLE)
    command = [sys.executable, "-m", "graphweld", "match", *paths]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "Violin" in process.stdout
    assert "Downloading the encoder" in process.stderr
    assert "could not be downloaded" in process.stderr


def test_encoder_is_not_loaded_when_labels_suffice(match_turtle, monkeypatch):
    monkeypatch.setattr("graphweld.ml.text_encoder.fetch_default_encoder", None)
    assert len(match_turtle(ENGLISH_TURTLE, ENGLISH_TURTLE, encoder="auto")) == 5
