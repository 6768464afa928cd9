import ast
from pathlib import Path

import fastlr


def test_type_checkers_see_exactly_the_names_that_load_lazily():
    tree = ast.parse(Path(fastlr.__file__).read_text())
    declared = {
        alias.asname: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    assert declared == fastlr._HOMES
    assert all(callable(getattr(fastlr, name)) for name in declared)
