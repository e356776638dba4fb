"""Every name that DALI has on the CPU is here too."""

import functools
import inspect

import nvidia.dali.plugin.pytorch
import pytest
from nvidia.dali import backend

import dalilite.plugin.pytorch

SCHEMAS = [
    name
    for name in sorted(nvidia.dali.ops.cpu_ops() | nvidia.dali.ops.gpu_ops())
    if name[0] != "_" and backend.TryGetSchema(name) and not backend.GetSchema(name).IsInternal()
]


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_operator_has_a_class_with_all_its_options(name):
    home = dalilite.plugin.pytorch if name.startswith("Torch") else dalilite.ops
    function = functools.reduce(getattr, name.split("__"), home)._function
    if not hasattr(function, "is_missing"):
        known = {*inspect.signature(function).parameters, *function.hints, "preserve"}
        theirs = backend.GetSchema(name).GetArgumentNames()
        assert {dalilite.aliases.ARGUMENTS.get(one, one) for one in theirs} <= known
