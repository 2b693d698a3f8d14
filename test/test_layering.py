"""Tests that imports follow the layer order, so robot code cannot read the ground truth."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mtrl_ros"
LAYER_ORDER = """common learning localisation mapping sensors memory recording exploration planning
control jobs paths report console sim parameters ros experiments cli"""
LAYERS = LAYER_ORDER.split()
ROS_PACKAGE_PATTERN = re.compile(r"rclpy|\w+_(msgs|srvs|interfaces)")


def iter_imports(layer):
    """Yield each name that the package `layer` imports, split at the dots."""
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_lower_layers_and_only_ros_layer_imports_ros(layer):
    modules = list(iter_imports(layer))
    higher_layers = LAYERS[LAYERS.index(layer) + 1 :]
    assert not [
        module for module in modules if module[0] == "mtrl_ros" and module[1] in higher_layers
    ]
    assert any(ROS_PACKAGE_PATTERN.fullmatch(module[0]) for module in modules) == (layer == "ros")
