"""Every name that DALI has on the CPU is here too."""

import ast
import functools

import numpy as np
import nvidia.dali.plugin.pytorch
import pytest
from nvidia.dali import backend

import dalilite.plugin.pytorch
from dalilite._engine.declaring.declare import DECLARATIONS
from dalilite.fn._catalogue import MISSING

SCHEMAS = [
    name
    for name in sorted(nvidia.dali.ops.cpu_ops() | nvidia.dali.ops.gpu_ops())
    if name[0] != "_" and backend.TryGetSchema(name) and not backend.GetSchema(name).IsInternal()
]


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_operator_has_a_class_with_all_its_options(name):
    home = dalilite.plugin.pytorch if name.startswith("Torch") else dalilite.ops
    function = functools.reduce(getattr, name.split("__"), home)._function
    if function not in MISSING:
        declared = DECLARATIONS[function]
        known = {*declared.signature.parameters, *declared.hints, *declared.older_names, "preserve"}
        theirs = backend.GetSchema(name).GetArgumentNames()
        assert set(theirs) <= known


# DALI's Python classes override their schemas' defaults for these; tests/engine has their tests.
OVERRIDDEN = {"batch_processing"}
# Without this option, DALI's kernel does not take its schema's default; see test_random.py.
# Nor does its video reader ever include the end; see test_video.py.
IGNORED_BY_DALI = {
    "noise__Shot": {"factor"},
    "experimental__readers__Video": {"file_list_include_end"},
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_defaults_that_are_numbers_are_those_of_dali(name):
    home = dalilite.plugin.pytorch if name.startswith("Torch") else dalilite.ops
    function = functools.reduce(getattr, name.split("__"), home)._function
    schema = backend.GetSchema(name)
    ours = {} if function in MISSING else DECLARATIONS[function].signature.parameters
    differences = {}
    exempt = OVERRIDDEN | IGNORED_BY_DALI.get(name, set())
    for option in set(schema.GetArgumentNames()).intersection(ours) - exempt:
        default = ours[option].default
        if type(default) in (bool, int, float) and schema.HasArgumentDefaultValue(option):
            theirs = ast.literal_eval(schema.GetArgumentDefaultValueString(option))
            if np.ravel(theirs).tolist() != pytest.approx([default], rel=1e-5):
                differences[option] = default, theirs
    assert differences == {}


@pytest.mark.parametrize("name", ["FLOAT", "UINT8", "INTERP_NN", "RGB"])
def test_an_enumerations_member_prints_as_in_dali(name):
    ours, theirs = getattr(dalilite.types, name), getattr(nvidia.dali.types, name)
    assert (str(ours), f"{ours}", repr(ours)) == (str(theirs), f"{theirs}", repr(theirs))
