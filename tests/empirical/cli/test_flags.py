"""Commands pass flags on by their names, so a keyword that is renamed must not leave its flag idle."""

import ast
import inspect

import pytest

import empirical
from empirical import cli


@pytest.mark.parametrize(
    ("command", "functions"),
    [("alpha", ["estimate_alpha"]), ("audit", ["audit"]), ("fit", ["read_table", "fit"])],
)
def test_every_flag_is_read_by_its_command_or_is_a_keyword_of_its_function(command, functions):
    nodes = ast.walk(ast.parse(inspect.getsource(getattr(cli, command))))
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for name in functions:
        used.update(inspect.getfullargspec(getattr(empirical, name)).kwonlyargs)
    assert inspect.signature(getattr(cli, command)).parameters.keys() <= used
