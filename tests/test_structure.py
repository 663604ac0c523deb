import ast
from pathlib import Path

import selfrag


def test_no_class_has_more_than_fifteen_public_methods():
    sizes = {
        f"{path.name}: {node.name}": sum(
            isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef) and not each.name.startswith("_")
            for each in node.body
        )
        for path in Path(selfrag.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ClassDef)
    }
    assert max(sizes.values()) > 10
    assert {name: size for name, size in sizes.items() if size > 15} == {}
