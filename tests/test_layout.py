"""The package's shape is the one that docs/method.md describes."""

import ast
import re
from importlib.util import resolve_name

import networkx as nx
from conftest import ROOT


def imports():
    """Which module imports which, counting imports inside functions and those made only for annotations."""
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("ase_deltadft/**/*.py")}
    graph = nx.DiGraph()
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                names = [source, *(f"{source}.{alias.name}" for alias in node.names)]
                graph.add_edges_from((module, name) for name in names if name in paths)
    return graph


def test_imports_run_down_the_table_of_the_layout():
    table = (ROOT / "docs/method.md").read_text(encoding="utf-8").split("| Part |")[1]
    depth = {name: row for row, name in enumerate(re.findall(r"^\| `(\w+)", table, re.M))}
    edges = imports().edges
    assert len(edges) > 300
    assert [(a, b) for a, b in edges if depth[a.split(".")[1]] > depth[b.split(".")[1]]] == []


def test_no_modules_import_each_other():
    assert list(nx.simple_cycles(imports())) == []
