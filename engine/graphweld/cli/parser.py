"""The arguments of the `graphweld` command. Each subcommand names its handler as "module:function" in this package."""

import argparse
from importlib.metadata import version
from typing import Any

from graphweld import plugins
from graphweld.cli.option_flags import add_option_flags
from graphweld.conversion.options import ConvertOptions
from graphweld.pipeline.options import IntegrateOptions
from graphweld.pipeline.registry import SOURCE_HELP, TASKS, TaskDefinition
from graphweld.semantic_modeling.options import ModelOptions

_RESULT_FORMATS = "tsv, csv, xlsx, sssom, alignment, ttl, nt, nq, trig, rdf or jsonld"
_TABLE_HELP = "a CSV, Excel, JSON, XML, Parquet or SQLite file, or a PostgreSQL URL; #NAME selects a sheet or table"
_DESCRIPTION_BY_TABLE = {
    "clusters": "each input entity with its cluster's id",
    "entities": "one golden record for each cluster",
    "lineage": "the source of each value of the golden records",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphweld",
        description="Turns separate RDF graphs into one queryable graph, with a confidence and evidence for each link.",
        epilog="Start with: graphweld integrate left.ttl right.csv --store my-store",
    )
    parser.add_argument("--version", action="version", version=f"graphweld {version('graphweld')}")
    _add_debug_flag(parser, default=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    _add_integrate_command(commands)
    _add_serve_command(commands)
    for task in TASKS.values():
        _add_task_command(commands, task)
    _add_table_commands(commands)
    _add_store_commands(commands)
    _add_entity_commands(commands)
    _add_result_commands(commands)
    _add_review_commands(commands)
    return parser


def collect_flags(parser: argparse.ArgumentParser) -> dict[str, str]:
    """Map the Python keyword of each option, of `parser` and its subcommands, to its long flag."""
    flag_by_name: dict[str, str] = {}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                flag_by_name |= collect_flags(command)
        elif action.option_strings:
            flag_by_name[action.dest] = action.option_strings[-1]
    return flag_by_name


def _add_command(commands: Any, name: str, handler: str, description: str) -> argparse.ArgumentParser:
    sentence = f"{description[0].upper()}{description[1:]}."
    command = commands.add_parser(name, help=description, description=sentence, allow_abbrev=False)
    command.set_defaults(handler=handler)
    command.add_argument("-q", "--quiet", action="store_true", help="print no progress and no summary")
    _add_debug_flag(command, default=argparse.SUPPRESS)  # a default would override the flag before the command
    return command


def _add_store_command(commands: Any, name: str, handler: str, description: str) -> argparse.ArgumentParser:
    command = _add_command(commands, name, handler, description)
    command.add_argument("store", metavar="STORE", help="the store's directory")
    return command


def _add_debug_flag(parser: argparse.ArgumentParser, default: object) -> None:
    parser.add_argument("--debug", action="store_true", default=default, help="log each step and an error's traceback")


def _add_output_flags(command: argparse.ArgumentParser, formats: str) -> None:
    command.add_argument("-o", "--output", metavar="FILE", help="write here, in the format of the file extension")
    command.add_argument("--format", type=str.lower, help=formats)


def _add_cluster_flag(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--cluster", metavar="ADDRESS", help="run the parallel steps on this Ray cluster: HOST:PORT, or auto"
    )


def _add_table_flags(command: argparse.ArgumentParser) -> None:
    for name, description in _DESCRIPTION_BY_TABLE.items():
        command.add_argument(f"--{name}", metavar="FILE", help=f"write {description}: .csv, .tsv, .xlsx or .parquet")


def _add_task_command(commands: Any, task: TaskDefinition) -> None:
    command = _add_command(commands, task.name, "task_commands:run_task", task.description)
    for source in task.source_arguments:
        nargs = "?" if source.is_optional else None
        command.add_argument(source.name, metavar=source.name.upper(), nargs=nargs, help=source.help)
    _add_output_flags(command, _RESULT_FORMATS)
    if task.name == "align":
        _add_table_flags(command)
    command.add_argument("--store", metavar="DIR", help="keep the sources and the result in this store")
    method_names = plugins.list_plugin_names("methods", f"{task.name}.")
    add_option_flags(command, task.options_class, method=f"one of {', '.join(method_names)}")
    _add_cluster_flag(command)


def _add_integrate_command(commands: Any) -> None:
    command = _add_command(
        commands, "integrate", "task_commands:integrate_sources", "merge two or more graphs and tables into one graph"
    )
    command.add_argument(
        "sources", metavar="SOURCE", nargs="+", help=f"{SOURCE_HELP}; earlier ones give the IRIs and the vocabulary"
    )
    command.add_argument("--store", metavar="DIR", help="keep the sources, the results and the merged view here")
    command.add_argument("-o", "--output", metavar="FILE", help="write the merged view here (without a store: stdout)")
    command.add_argument("--format", type=str.lower, help="ttl (default), nt, nq, trig, rdf or jsonld")
    command.add_argument("--report", metavar="FILE", help="the HTML report (default: report.html in the store)")
    _add_table_flags(command)
    add_option_flags(command, IntegrateOptions)
    _add_cluster_flag(command)


def _add_serve_command(commands: Any) -> None:
    description = "serve a store: SPARQL, reconciliation, tasks, and a page for review"
    add_flag = _add_store_command(commands, "serve", "store_commands:serve_store", description).add_argument
    add_flag("--port", type=int, default=7878, metavar="N", help="0 for any free port (default: %(default)s)")
    add_flag("--host", default="127.0.0.1", metavar="ADDRESS", help="the address to listen on (default: loopback)")
    add_flag("--allow-host", action="append", default=[], metavar="NAME", help="a further accepted Host header")
    add_flag("--allow-origin", action="append", default=[], metavar="URL", help="an origin whose pages may read")
    add_flag("--timeout", type=float, default=30, metavar="SECONDS", help="for one query or update (default: 30)")
    add_flag("--memory", type=int, default=2048, metavar="MIB", help="for one query or update (default: %(default)s)")
    add_flag("--max-request", type=int, default=64, metavar="MIB", help="the largest request (default: %(default)s)")


def _add_table_commands(commands: Any) -> None:
    command = _add_command(
        commands, "model", "task_commands:model_table", "propose a table's semantic model, as an RML mapping"
    )
    command.add_argument("table", metavar="TABLE", help=_TABLE_HELP)
    add_option_flags(command, ModelOptions)
    command.add_argument("--store", metavar="DIR", help="train on the graphs in this store")
    command.add_argument("--svg", metavar="FILE", help="draw the model")
    command.add_argument("-o", "--output", metavar="MAPPING", help="write the mapping here, in Turtle")

    command = _add_command(
        commands, "convert", "task_commands:convert_table", "turn tables into RDF with an R2RML, RML or Karma mapping"
    )
    command.add_argument("table", metavar="TABLE", nargs="?", help=f"{_TABLE_HELP} (default: what the mapping names)")
    add_option_flags(command, ConvertOptions)
    command.add_argument("--store", metavar="DIR", help="load the triples into this store, instead of writing them")
    _add_cluster_flag(command)
    _add_output_flags(command, "nq (default), nt, ttl, trig, rdf or jsonld")

    description = "list the readers, transforms, labelers, methods and exporters"
    _add_command(commands, "plugins", "task_commands:list_plugins", description)

    description = "write which properties each class or entity has, as a table"
    command = _add_command(commands, "context", "task_commands:write_context", description)
    command.add_argument("source", metavar="GRAPH", help=SOURCE_HELP)
    command.add_argument("--of", choices=("classes", "entities"), default="classes", help="default: %(default)s")
    command.add_argument("--store", metavar="DIR", help="the store that holds the source")
    command.add_argument("-o", "--output", metavar="FILE", help="a .tsv or .csv file to write, instead of stdout")


def _add_store_commands(commands: Any) -> None:
    description = "load RDF files, tables and SPARQL endpoints into a store, which is created if necessary"
    command = _add_store_command(commands, "load", "store_commands:load_sources", description)
    command.add_argument("files", metavar="FILE", nargs="+")
    command.add_argument("--name", help="the source's name (default: the file's); replaces a source of that name")
    command.add_argument(
        "--key",
        action="append",
        default=[],
        metavar="[SOURCE:]COLUMN",
        help="the column that identifies the rows",
    )
    command.add_argument("--base", metavar="IRI", help="the start of the IRIs of a table's rows")

    description = "run a SPARQL query on the sources and the asserted results"
    command = _add_store_command(commands, "query", "store_commands:run_query", description)
    command.add_argument("sparql", metavar="SPARQL", help="the query, a file that holds it, or - for stdin")
    command.add_argument("--merged", action="store_true", help="query the merged view that integrate made")
    command.add_argument("--golden", action="store_true", help="likewise, with only the surviving values")
    _add_output_flags(command, "table, tsv, csv, xlsx, json or xml; for CONSTRUCT and DESCRIBE: ttl, nt, rdf or jsonld")

    description = "write a store, or one source or run of it, as RDF"
    command = _add_store_command(commands, "export", "store_commands:export_store", description)
    command.add_argument("--graph", metavar="NAME", help="only this source or run")
    command.add_argument("--merged", action="store_true", help="only the merged view that integrate made")
    command.add_argument("--golden", action="store_true", help="likewise, with only the surviving values")
    command.add_argument("--no-provenance", action="store_true", help="omit what marks a triple as inferred")
    _add_output_flags(command, "trig (default), nq, ttl, nt, rdf or jsonld")

    _add_store_command(commands, "sources", "store_commands:list_sources", "list the sources in a store")
    description = "list the values on which the records of a cluster disagree"
    _add_store_command(commands, "conflicts", "store_commands:list_conflicts", description)
    description = "write the HTML report on the merged view again"
    command = _add_store_command(commands, "report", "store_commands:write_report", description)
    command.add_argument("-o", "--output", metavar="FILE", help="default: report.html in the store")


def _add_entity_commands(commands: Any) -> None:
    for name, description in (
        _DESCRIPTION_BY_TABLE | {"changes": "the new, merged, split and removed clusters"}
    ).items():
        command = _add_store_command(commands, name, "entity_commands:write_table", f"list {description}")
        command.add_argument("--run", help="default: that of the merged view, or else the latest of align")
        if name in ("entities", "lineage"):
            command.add_argument("--config", metavar="FILE", help="survivorship rules, in place of the store's")
        _add_output_flags(command, "table, tsv, csv, xlsx or parquet")

    for name, handler, description in (
        ("settle", "entity_commands:settle_conflict", "choose the value of a golden record's column"),
        ("unsettle", "entity_commands:retract_settlement", "remove a settlement"),
    ):
        command = _add_store_command(commands, name, handler, description)
        command.add_argument("entity", metavar="ENTITY", help="a cluster's id, or the IRI of one of its records")
        command.add_argument("column", metavar="COLUMN", help="a column of the entities, or a property")
        if name == "settle":
            command.add_argument("value", metavar="VALUE", nargs="?", help="a record's value, or any other")
            command.add_argument("--source", metavar="NAME", help="take the value of this source or record")
    command = _add_store_command(commands, "settlements", "entity_commands:write_table", "list the settled values")
    _add_output_flags(command, "table, tsv, csv, xlsx or parquet")


def _add_result_commands(commands: Any) -> None:
    description = "explain why two entities were linked, or why not"
    command = _add_command(commands, "explain", "result_commands:explain_pair", description)
    command.add_argument("location", metavar="STORE_OR_RESULT", help="a store, or a file that a task wrote")
    command.add_argument("first_iri", metavar="IRI")
    command.add_argument("second_iri", metavar="OTHER", nargs="?", help="without it, the best statement about IRI")
    command.add_argument("--svg", metavar="FILE", help="draw the boundary graph of an answer of relate")

    description = "score a result against a gold standard"
    command = _add_command(commands, "evaluate", "result_commands:evaluate_result", description)
    command.add_argument("location", metavar="RESULT", help="a file that a task wrote, or a store for its latest run")
    command.add_argument("gold", metavar="GOLD", help="the gold standard, in any link format")
    command.add_argument(
        "--complete", action="store_true", help="also count links between entities that GOLD lacks as wrong"
    )

    _add_store_command(commands, "runs", "result_commands:list_runs", "list the runs in a store")
    command = _add_store_command(commands, "result", "result_commands:write_stored_result", "write what a run stored")
    command.add_argument("run", metavar="RUN", nargs="?", help="default: the latest")
    command.add_argument("--review", action="store_true", help="the review candidates, not the asserted statements")
    _add_output_flags(command, _RESULT_FORMATS)
    command = _add_store_command(commands, "undo", "result_commands:undo_run", "remove a run and all that it wrote")
    command.add_argument("run", metavar="RUN", nargs="?", help="default: the latest")


def _add_review_commands(commands: Any) -> None:
    description = "prompt for decisions on the most informative statements; outside a terminal, list them"
    command = _add_store_command(commands, "review", "review_commands:review_statements", description)
    selection = command.add_mutually_exclusive_group()
    selection.add_argument("--limit", type=int, default=20, metavar="N", help="default: %(default)s")
    selection.add_argument(
        "--sample", dest="size", type=int, metavar="N", help="review N random asserted links, and measure the precision"
    )
    command.add_argument("--run", help="the run that --sample measures; default: the latest")
    command.add_argument("--task", choices=tuple(TASKS), help="only the statements of this task")
    description = "list the accepts and rejects, and whether each is active or suspended"
    command = _add_store_command(commands, "decisions", "review_commands:list_decisions", description)
    command.add_argument("--suspended", action="store_true", help="only those whose records are gone or replaced")
    for name, handler, description in (
        ("accept", "review_commands:accept_statement", "assert a statement as your decision"),
        ("reject", "review_commands:reject_statement", "withdraw a statement permanently"),
        ("retract", "review_commands:retract_decision", "remove an accept or a reject"),
    ):
        command = _add_store_command(commands, name, handler, description)
        command.add_argument("subject", metavar="IRI")
        command.add_argument("object", metavar="OTHER")
        command.add_argument("--predicate", help="default: that of the stored statement, or else owl:sameAs")
