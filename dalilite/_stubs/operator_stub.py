"""The stub of one operator: the `TypedDict` of its options, its function and its class.

A function's first overload takes nodes, and spells out each option with its default. Its other
overloads, and the class, refer to the `TypedDict`.
"""

import inspect
import re
from collections.abc import Iterator
from typing import NamedTuple

from dalilite._engine.declaring.declaration import Declaration
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.graph.schema import union_members
from dalilite._stubs.annotations import default_value, exact_type, option_type

_SWITCHES = ("num_outputs", "save_attrs")
"""Options that, unless left at their default, turn an operator's one output into a list."""


class _Option(NamedTuple):
    name: str
    type: str
    default: str

    def __str__(self) -> str:
        return f"{self.name}: {self.type}{self.default}"


class _Inputs(NamedTuple):
    """One way to give an operator its inputs, and the type that each output then has."""

    parameters: list[str]
    output: str


class OperatorStub:
    """Writes the lines for an operator, whose options' `TypedDict` is to be called `dict_name`."""

    def __init__(self, declaration: Declaration, dict_name: str) -> None:
        self._annotations = declaration.annotations
        self._inputs: list[inspect.Parameter] = []
        self._positional: list[_Option] = []
        self._keyword: list[_Option] = []
        for parameter in declaration.signature.parameters.values():
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                self._inputs.append(parameter)
                continue
            is_required = parameter.default is parameter.empty
            kind = option_type(self._annotations[parameter.name], is_required=is_required)
            options = (
                self._keyword if parameter.kind is parameter.KEYWORD_ONLY else self._positional
            )
            options.append(_Option(parameter.name, kind, default_value(parameter.default)))
        own_hints = sorted(declaration.hints - {"bytes_per_sample_hint", "seed"})
        self._keyword += [_Option(name, "object", " = ...") for name in own_hints]

        parameters = declaration.signature.parameters
        has_switch = len(union_members(self._annotations["return"])) > 1
        switches = [name for name in _SWITCHES if has_switch and name in parameters]
        self._nests_inputs = declaration.nests_inputs
        self._gives_text = declaration.function.__name__ == "text"
        self._switch = parameters[switches[0]] if switches else None
        # An overload must name the switch, so the TypedDict cannot hold it.
        self._in_dict = [option for option in self._keyword if option.name not in switches]
        self._common = "CommonOptionsAndSeed" if "seed" in declaration.hints else "CommonOptions"
        self._dict_name = dict_name if self._in_dict else self._common

    def typed_dict(self) -> Iterator[str]:
        """The class of its options, unless it has only the common ones."""
        if self._in_dict:
            yield f"class {self._dict_name}({self._common}, total=False):"
            yield from (f"    {option.name}: {option.type}" for option in self._in_dict)
            yield ""

    def function(self, name: str, summary: str = "") -> Iterator[str]:
        """Its overloads: for each way to give inputs, and for each number of outputs.

        Editors take the docstring from the source. A `summary` is for one that they cannot find.
        """
        signatures: list[list[str]] = []
        for inputs in self._ways_of_input():
            for switch, result in self._results(inputs.output):
                positional = _with(self._positional, switch)
                keyword = _with(self._keyword, switch)
                is_spelled_out = not signatures
                if not is_spelled_out:
                    keyword = [option for option in keyword if option not in self._in_dict]
                rest = self._common if is_spelled_out else self._dict_name
                parameters = _parameters(inputs.parameters, positional, keyword, rest)
                if is_spelled_out and len(keyword) > 1:
                    lines = [f"    {parameter}," for parameter in parameters]
                    signatures.append([f"def {name}(", *lines, f") -> {result}: ..."])
                else:
                    signatures.append([f"def {name}({', '.join(parameters)}) -> {result}: ..."])
        if summary:
            signatures[0][-1] = signatures[0][-1].removesuffix(" ...")
            signatures[0].append(f'    """{summary}"""')
        yield from _overloads(signatures)
        yield ""

    def operator_class(
        self, name: str, summary: str, by_position: tuple[str, ...]
    ) -> Iterator[str]:
        """Its class, which takes each option either when it is made or when it is called."""
        named = [
            option._replace(default=" = ...")
            for option in self._positional + self._keyword
            if option not in self._in_dict
        ]
        positional = [f"{option}: Any = ..." for option in by_position]
        own = {option.name for option in named}
        arguments = ["*args: Any"] if own & set(by_position) else [*positional, "/"]

        def init(self_type: str, options: list[_Option]) -> list[str]:
            parameters = _parameters([f"self{self_type}", *arguments], [], options, self._dict_name)
            return [f"def __init__({', '.join(parameters)}) -> None: ..."]

        # The class remembers a switch in its type, unless that switch may come by position.
        is_generic = self._switch is not None and self._switch.name not in by_position
        if is_generic:
            inits = [
                init(f": {name}[{result}]", _with(named, switch))
                for switch, result in self._results("DataNode")
            ]
        else:
            inits = [init("", named)]
        calls = []
        for inputs in self._ways_of_input():
            result = "Any" if self._switch else self._results(inputs.output)[0][1]
            if is_generic and inputs.output == "DataNode":
                result = "_Outputs"
            parameters = _parameters(["self", *inputs.parameters], [], named, self._dict_name)
            calls.append([f"def __call__({', '.join(parameters)}) -> {result}: ..."])
        yield f"class {name}(OperatorClass{', Generic[_Outputs]' if is_generic else ''}):"
        yield f'    """{summary}"""'
        yield from (f"    {line}" for line in [*_overloads(inits), *_overloads(calls)])
        yield ""

    def _ways_of_input(self) -> list[_Inputs]:
        """Nodes give nodes. In an eager call, the outputs have the form of the first input."""
        if not self._inputs:
            return [_Inputs([], "DataNode")]
        if self._nests_inputs:
            return [_Inputs([f"*{self._inputs[0].name}: Any"], "DataNode")]
        is_variadic = self._inputs[-1].kind is inspect.Parameter.VAR_POSITIONAL
        required = sum(one.default is one.empty for one in self._inputs)
        # Where all inputs are operands, a constant may come first, and a later one decides.
        has_operands = is_variadic or required > 1
        nodes = "DataNode" if has_operands else "DataNode | Numbers"
        samples = "Sample | float" if has_operands else "Sample"
        ways = [
            _Inputs(self._input_parameters(nodes, "Input", may_be_absent=True), "DataNode"),
            _Inputs(self._input_parameters("Form", "Input"), "Form"),
            _Inputs(self._input_parameters(samples, "Sample | Numbers"), "Array"),
        ]
        if has_operands:
            ways.append(_Inputs(self._input_parameters("Input", "Input"), "DataNode"))
        return ways

    def _input_parameters(self, first: str, rest: str, *, may_be_absent: bool = False) -> list[str]:
        parameters: list[str] = []
        for position, parameter in enumerate(self._inputs):
            kind = rest if position else first
            if parameter.kind is parameter.VAR_POSITIONAL:
                if position or may_be_absent:
                    return [*parameters, *["/"] * bool(position), f"*{parameter.name}: {kind}"]
                return [f"first: {first}", "/", f"*{parameter.name}: {rest}"]
            if parameter.default is not parameter.empty and (position or may_be_absent):
                kind += " | None = None"
            parameters.append(f"{parameter.name}: {kind}")
        return [*parameters, "/"]

    def _results(self, output: str) -> list[tuple[_Option | None, str]]:
        """Each type of result, with the value of the switch that selects it."""
        annotation = self._annotations["return"]
        if self._gives_text and output != "DataNode":
            return [(None, "str" if output == "Array" else "list[str]")]
        if self._switch is None:
            # How many outputs there are may depend on an option's value, such as a list's length.
            is_known = len(union_members(annotation)) == 1
            result = re.sub(DataNode.__name__, output, exact_type(annotation))
            return [(None, result if is_known else "Any")]
        name, default = self._switch.name, self._switch.default
        at_default = "None" if default is None else f"Literal[{default}] | None"
        otherwise = "Bool" if isinstance(default, bool) else "Int"
        may_come_by_position = self._switch.kind is not self._switch.KEYWORD_ONLY
        return [
            (_Option(name, at_default, f" = {default}"), output),
            (_Option(name, otherwise, " = ..." if may_come_by_position else ""), f"list[{output}]"),
        ]


def _with(options: list[_Option], switch: _Option | None) -> list[_Option]:
    return [switch if switch and switch.name == option.name else option for option in options]


def _parameters(
    inputs: list[str], positional: list[_Option], keyword: list[_Option], dict_name: str
) -> list[str]:
    is_variadic = any(parameter.startswith("*") for parameter in inputs)
    star = ["*"] if keyword and not is_variadic else []
    options = [*map(str, positional), *star, *map(str, keyword)]
    return [*inputs, *options, f"**kwargs: Unpack[{dict_name}]"]


def _overloads(signatures: list[list[str]]) -> Iterator[str]:
    for lines in signatures:
        if len(signatures) > 1:
            yield "@overload"
        yield from lines
