"""Editors can complete every public name, and the reference manual can be generated from docstrings."""

import annotationlib
import ast
import inspect
import re
from itertools import pairwise
from pathlib import Path

import pytest

import phaseline
from phaseline.core.procedure import Level, OrderRule, Procedure
from phaseline.core.recipe import Recipe
from phaseline.core.settings.decoder import HsmmSettings, PlainDecoderSettings
from phaseline.core.settings.encoder import EncoderSettings
from phaseline.core.settings.finetune import FinetuneSettings
from phaseline.core.settings.pkf import PkfSettings
from phaseline.core.settings.temporal import TemporalSettings

PUBLIC_NAMES = sorted(set(phaseline.__all__) - {"__version__"})


def test_all_dir_and_type_checking_imports_agree():
    module = ast.parse(Path(phaseline.__file__).read_text())
    (block,) = (node for node in module.body if isinstance(node, ast.If))
    imports = {alias.name: node.module for node in block.body for alias in node.names}
    assert sorted(imports) == PUBLIC_NAMES
    assert dir(phaseline) == sorted(phaseline.__all__)
    for name, module_name in imports.items():
        assert getattr(phaseline, name) is getattr(__import__(module_name, fromlist=[name]), name)


def iterate_callables(name):
    """Yield the qualified name, docstring and parameter names of a public call and of its public members."""
    value = getattr(phaseline, name)
    has_signature = not (inspect.isclass(value) and issubclass(value, Exception))
    yield name, value.__doc__, list_parameters(value) if has_signature else []
    for member_name, member in vars(value).items() if inspect.isclass(value) else ():
        is_method = inspect.isroutine(member) and callable(getattr(value, member_name))
        if not member_name.startswith("_") and (is_method or isinstance(member, property)):
            parameters = list_parameters(getattr(value, member_name)) if is_method else []
            yield f"{name}.{member_name}", inspect.getdoc(member), parameters


def list_parameters(function):
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return [name for name in signature.parameters if name != "self"]


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_docstring_documents_each_parameter(name):
    undocumented = []
    for qualified_name, docstring, parameters in iterate_callables(name):
        entries = re.findall(r"^\s+\**(\w+):", docstring or "", re.MULTILINE)
        undocumented += [] if docstring else [qualified_name]
        undocumented += [f"{qualified_name}({item})" for item in parameters if item not in entries]
    assert undocumented == []


@pytest.mark.parametrize(
    "model",
    [
        *(Recipe, EncoderSettings, FinetuneSettings, TemporalSettings),
        *(PlainDecoderSettings, HsmmSettings, PkfSettings, Procedure, Level, OrderRule),
    ],
)
def test_each_setting_has_an_attribute_docstring(model):
    documented = set()
    for base in (base for base in model.__mro__ if base.__module__.startswith("phaseline")):
        for field, following in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                documented.add(field.target.id)
    assert documented == set(model.model_fields)
