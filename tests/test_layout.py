"""The import rules of docs/development.md."""

import ast
import configparser
from typing import NamedTuple

import pytest

from tests.support import ROOT

PACKAGE_ROOT = ROOT / "engine" / "graphweld"
TASK_PACKAGES = [
    *("alignment", "ontology_matching", "entity_typing", "completion", "relation_prediction"),
    *("semantic_modeling", "conversion", "reconciliation"),
]
# A package or module may import those after it.
IMPORT_ORDER = [
    *("__main__", "cli", "server", "__init__", "api", "engine", "pipeline", "consolidation"),
    *TASK_PACKAGES,
    *("linkage", "tasks", "results", "features", "ml", "tables", "store", "rdf", "runtime"),
    *("plugins", "statements", "evidence", "errors"),
]
# The only imports between task packages. They override IMPORT_ORDER.
TASK_DEPENDENCIES = {
    ("ontology_matching", "alignment"),
    ("reconciliation", "alignment"),
    ("entity_typing", "ontology_matching"),
    ("relation_prediction", "completion"),
    ("semantic_modeling", "relation_prediction"),
    ("semantic_modeling", "conversion"),
}


class Import(NamedTuple):
    path: str  # of the importing file, relative to the package
    name: str  # dotted, such as graphweld.ml.sparse.Matrix
    is_eager: bool  # it runs when the file is imported

    @property
    def importer(self):
        return self.path.split("/")[0].removesuffix(".py")

    def refers_to(self, *modules):
        return any(f"{self.name}.".startswith(f"{module}.") for module in modules)


def list_imports():
    for path in sorted(PACKAGE_ROOT.rglob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield Import(path.relative_to(PACKAGE_ROOT).as_posix(), prefix + alias.name, node in tree.body)


IMPORTS = list(list_imports())


def is_import_allowed(importer, imported):
    if importer in TASK_PACKAGES and imported in TASK_PACKAGES:
        return importer == imported or (importer, imported) in TASK_DEPENDENCIES
    return IMPORT_ORDER.index(importer) <= IMPORT_ORDER.index(imported)


def is_model_code(path):
    return path.startswith("ml/") or "/models/" in path


def test_imports_follow_the_layer_order():
    internal_imports = [item for item in IMPORTS if item.refers_to("graphweld")]
    assert len(internal_imports) > 500
    assert [item for item in internal_imports if not is_import_allowed(item.importer, item.name.split(".")[1])] == []


def test_models_import_no_rdf_and_no_message_formatting():
    forbidden = ["pyoxigraph", "rdflib", "graphweld.rdf", "graphweld.store", "graphweld.features", "graphweld.tasks"]
    forbidden += ["graphweld.evidence", "graphweld.runtime.progress", "graphweld.runtime.display"]
    assert [item for item in IMPORTS if is_model_code(item.path) and item.refers_to(*forbidden)] == []


def test_models_import_no_task_code():
    packages = [f"graphweld.{package}" for package in (*TASK_PACKAGES, "linkage")]
    model_imports = [item for item in IMPORTS if is_model_code(item.path) and item.refers_to(*packages)]
    assert [item for item in model_imports if item.name.split(".")[2] != "models"] == []


def test_store_compares_no_task_name():
    task_names = {"align", "match", "type", "complete", "relate", "integrate"}
    violations = [
        (path.name, node.lineno)
        for path in (PACKAGE_ROOT / "store").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Compare)
        and any(isinstance(child, ast.Constant) and child.value in task_names for child in ast.walk(node))
    ]
    assert violations == []


@pytest.mark.parametrize("library", ["torch", "xgboost"])
def test_heavy_libraries_are_imported_eagerly_only_by_models(library):
    assert any(item.refers_to(library) for item in IMPORTS)
    assert [
        item for item in IMPORTS if item.refers_to(library) and item.is_eager and not is_model_code(item.path)
    ] == []


def test_setup_lists_every_package():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    expected = {
        ".".join(path.parent.relative_to(PACKAGE_ROOT.parent).parts) for path in PACKAGE_ROOT.rglob("__init__.py")
    }
    assert set(config["options"]["packages"].split()) == expected | {"graphweld.queries", "graphweld.ontologies"}


def test_tests_mirror_the_packages():
    expected = {path.parent.name for path in PACKAGE_ROOT.glob("*/__init__.py")}
    assert {path.parent.name for path in ROOT.glob("tests/*/test_*.py")} == expected
