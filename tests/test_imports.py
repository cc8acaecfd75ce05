"""No files import each other in a circle, not even late or for types alone."""

import ast

import networkx as nx

from tests.processes import ROOT, python


def test_no_circle():
    paths = [*ROOT.glob("tngraph/**/*.py"), *ROOT.glob("algorithms/**/*.py")]
    modules = {}
    for path in paths:
        parts = path.relative_to(ROOT).with_suffix("").parts
        parts = parts if parts[0] == "tngraph" else ("tngraph", *parts)
        modules[".".join(parts).removesuffix(".__init__")] = path
    imports = nx.DiGraph()
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imports.add_edges_from((name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    whole = f"{node.module}.{alias.name}"
                    imports.add_edge(name, whole if whole in modules else node.module)
    assert len(imports) > 100 and next(nx.simple_cycles(imports), None) is None


def test_only_the_estimators_import_scikit_learn():
    done = python("import sys, tngraph.algorithms; print('sklearn' in sys.modules)")
    assert done.stdout.strip() == "False"
