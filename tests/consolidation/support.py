"""Stores tables with given links, so that a test depends on no model and takes milliseconds."""

from graphweld.pipeline.run_writers import RunBatch
from graphweld.rdf.vocabulary import SAME_AS
from graphweld.statements import Note, Statement
from graphweld.store import provenance
from graphweld.store.row_iris import KEYED_ROW_SEGMENT
from graphweld.store.runs import RunRecord
from graphweld.tasks.record_options import RecordOptions
from tests.support import EX, PREFIXES


class LinkedStore:
    """A record is named `SOURCE/KEY` if it is a row, and else by its local name in `EX`."""

    def __init__(self, engine, directory):
        self.engine = engine
        self.directory = directory

    def load_tables(self, **text_by_name):
        for name, text in text_by_name.items():
            self._load_file(f"{name}.csv", text + "\n")

    def load_graphs(self, **text_by_name):
        for name, text in text_by_name.items():
            self._load_file(f"{name}.ttl", PREFIXES + text)

    def _load_file(self, file_name, text):
        (self.directory / file_name).write_text(text, encoding="utf-8")
        self.engine.load(self.directory / file_name)

    def get_iri(self, record):
        source_name, separator, key = record.partition("/")
        if not separator:
            return EX + record
        (source,) = [source for source in self.engine.sources() if source.name == source_name]
        return source.tables[0].row_namespace + KEYED_ROW_SEGMENT + key

    def write_links(self, *clusters, sources=None, survivorship=None, statements=(), is_merged=True):
        """Store a run whose links make `clusters`, each of which is the names of its records, separated by spaces."""
        source_by_name = {source.name: source for source in self.engine.sources()}
        source_names = tuple(sources or sorted(source_by_name))
        links = [
            Statement(self.get_iri(first), SAME_AS, self.get_iri(other), 0.9)
            for first, *others in map(str.split, clusters)
            for other in others
        ]
        input_sources = [source_by_name[name] for name in source_names]
        runner = self.engine._runner
        if survivorship is not None:
            runner.adopt_survivorship_rules(input_sources, RecordOptions(config={"survivorship": survivorship}))
        records = [_create_record("links", "align", input_sources, [*links, *statements], {})]
        if is_merged:
            records.append(_create_record("all", "integrate", input_sources, [], {provenance.STEP_RUNS_KEY: ["links"]}))
        runner.run_writer.write_batch(RunBatch(records))

    def get_ids(self):
        """Return the cluster id of each row, by its name."""
        return {
            f"{row['source']}/{row['entity'].rpartition('/')[2]}": row["cluster_id"] for row in self.engine.clusters()
        }

    def get_golden_values(self, *columns):
        """Return the values of `columns` for each cluster: a tuple, or the value if there is one column."""
        rows = [tuple(row[column] for column in columns) for row in self.engine.entities()]
        return rows if len(columns) > 1 else [value for (value,) in rows]

    def list_changes(self):
        return [tuple(row.values()) for row in self.engine.changes()]

    def list_conflict_values(self):
        return [(conflict.value, conflict.source) for conflict in self.engine.conflicts()]


def _create_record(run_id, task, sources, statements, settings):
    now = provenance.get_current_time()
    source_names = tuple(source.name for source in sources)
    run = provenance.Run(
        run_id,
        task,
        "given",
        source_names,
        settings,
        now,
        now,
        (Note("Given."),),
        len(statements),
        used=tuple(source.graph for source in sources),
    )
    return RunRecord(run, statements, seeds=[], sources=sources)
