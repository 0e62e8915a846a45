"""A store's directory: locks, the format version and the journal."""

import json

import pytest

from graphweld import Engine, StoreError
from graphweld.store.database import Change, Database
from tests.support import LIBRARY, ROOT, SHOP, count_matches


def test_writer_excludes_other_writers_and_readers(tmp_path):
    with Engine(tmp_path):
        for read_only in (False, True):
            with pytest.raises(StoreError, match="in use"):
                Engine(tmp_path, read_only=read_only)


def test_readers_share_store_and_cannot_write(tmp_path):
    with Engine(tmp_path) as writer:
        writer.load(LIBRARY)
    with Engine(tmp_path, read_only=True) as first_reader, Engine(tmp_path, read_only=True) as second_reader:
        assert count_matches(first_reader) == 72
        assert count_matches(second_reader) == 72
        with pytest.raises(StoreError, match="read-only"):
            first_reader.load(SHOP)


def test_newer_format_is_rejected(tmp_path, write_file):
    Engine(tmp_path / "store").close()
    write_file("store/graphweld.json", '{"format": 99}')
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        Engine(tmp_path / "store")


def test_directory_with_other_files_is_rejected(tmp_path, write_file):
    write_file("notes.txt", "not a store")
    with pytest.raises(StoreError, match="holds other files"):
        Engine(tmp_path)


def test_store_reopens_while_traceback_of_interrupt_is_referenced(tmp_path, monkeypatch):
    def interrupt_alignment(message):
        if message.startswith("Aligning"):
            raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt) as exception_info, Engine("store", progress=interrupt_alignment) as engine:
        engine.align(LIBRARY, SHOP)
    with Engine("store") as engine:
        monkeypatch.chdir(ROOT)  # the relative path of the store must have been resolved already
        assert len(engine.align("library", "shop")) == 14
    assert exception_info.tb
    assert len(Engine(tmp_path / "store").result()) == 14


def test_journal_of_format_1_is_replayed(tmp_path):
    database = Database(tmp_path)
    database.commit(Change(added_quad_blocks=[b"<a:s> <a:p> <a:o> <a:dropped> .\n<a:s> <a:p> <a:removed> <a:g> .\n"]))
    database.close()
    header = {
        "drop": ["a:dropped"],
        "updates": ["INSERT DATA { GRAPH <a:g> { <a:s> <a:p> <a:updated> } }"],
        "remove": "<a:s> <a:p> <a:removed> <a:g> .\n",
        "touched": None,
    }
    (tmp_path / "journal").write_text(json.dumps(header) + "\n<a:s> <a:p> <a:added> <a:g> .\n")

    database = Database(tmp_path)
    assert sorted(map(str, database.store)) == ["<a:s> <a:p> <a:added> <a:g>", "<a:s> <a:p> <a:updated> <a:g>"]
    assert not (tmp_path / "journal").exists()
    database.close()


def test_journal_is_written_in_format_2(tmp_path):
    database = Database(tmp_path)
    with database.stage_graph("a:g"):
        actual = (tmp_path / "journal").read_text()
        database.commit(Change())
    database.close()
    assert actual == '{"drop": ["a:g"], "updates": [], "remove": "", "touched": null, "sources": false}\n'
