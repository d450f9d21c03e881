"""Reads the protobuf in which Paddle 1 and 2 save a program."""

import collections
from typing import Any

from torch_paddle._programs.program import (
    Block,
    Foreign,
    Operand,
    Operation,
    Program,
    RefusalError,
    Variable,
    Weight,
    check_nesting,
    declared_array,
    declared_shape,
    quoted,
    refuse_training,
    variables,
)
from torch_paddle._programs.readers import compounds, legacy, schema
from torch_paddle._programs.readers.forms import FORMS
from torch_paddle._programs.releases import Release

# A version is major * 1,000,000 + minor * 1,000 + patch.
_NEWEST_VERSION = 3_999_999
_VALUE_FIELDS = list(schema.MESSAGES["Attr"])[2:]
_SCALAR_FIELDS = {1: "b", 2: "i", 3: "r"}

_Scope = collections.ChainMap[str, Operand]


def read(data: bytes, size: int) -> Program:
    message = schema.parse("ProgramDesc", data)
    if message.version.version > _NEWEST_VERSION:
        raise RefusalError(
            f"was written by Paddle {message.version.version // 1_000_000}, which is newer than "
            "this torch_paddle reads"
        )
    refuse_training(op.type for block in message.blocks for op in block.ops)
    writer = Release.of_pdmodel(message.version.version, message.HasField("op_version_map"))
    reader = _Reader(message, Program(writer, size))
    reader.program.body = reader.read_block(0, collections.ChainMap(), 0)
    return reader.program


class _Reader:
    def __init__(self, message: Any, program: Program) -> None:  # noqa: ANN401
        self.program = program
        # Each block is taken once, so that none can hold itself or be repeated.
        self._blocks = dict(enumerate(message.blocks))

    def read_block(self, index: int, outer: _Scope, depth: int) -> Block:
        check_nesting(depth)
        source, block = self._blocks.pop(index), Block()
        scope = outer.new_child({var.name: self._declared(var, depth) for var in source.vars})
        # No operator makes a tensor array: each starts empty, where it is declared.
        arrays = (each for each in variables(scope.maps[0].values()) if each.is_array)
        block.operations += [Operation("create_array", [], [each]) for each in arrays]
        fed, fetched = {}, {}
        for op in source.ops:
            inputs, outputs = (
                {s.parameter: [scope[name] for name in s.arguments] for s in slots if s.arguments}
                for slots in (op.inputs, op.outputs)
            )
            attributes = {each.name: _value(each, scope) for each in op.attrs}
            match op.type:
                case "feed" if depth == 0:
                    fed[attributes["col"]] = op.outputs[0].arguments[0]
                case "fetch" if depth == 0:
                    (fetched[attributes["col"]],) = op.inputs[0].arguments
                case "while":
                    body = self.read_block(attributes["sub_block"], scope, depth + 1)
                    body.results = condition = inputs["Condition"]
                    block.operations.append(Operation("while", condition, [], {}, [body]))
                case "conditional_block" if attributes["is_scalar_condition"]:
                    body = self.read_block(attributes["sub_block"], scope, depth + 1)
                    block.operations.append(
                        Operation("if", inputs["Cond"], [], {}, [body, Block()])
                    )
                case "select_input" if len(inputs["X"]) == 2:
                    branches = [Block(results=[each]) for each in reversed(inputs["X"])]
                    block.operations.append(
                        Operation("if", inputs["Mask"], outputs["Out"], {}, branches)
                    )
                case name:
                    made = legacy.translate(name, inputs, outputs, attributes, depth)
                    if name not in FORMS and "sub_block" in attributes:
                        body = self.read_block(attributes["sub_block"], scope, depth + 1)
                        # Which of its variables such an operator fills is not known.
                        read = variables(each.inputs for each in body.operations)
                        body.arguments = [v for v in dict.fromkeys(read) if v.depth > depth]
                        made[0].blocks = [body]
                    made[-1:] = compounds.split(name, made[-1])
                    if self.program.writer.lacks_scalars or legacy.takes_one_item(made[-1]):
                        made += legacy.keep_one_dimension(made[-1])
                    block.operations += made
        names = [fed[column] for column in sorted(fed)]
        self.program.input_names += names
        block.arguments = [scope[name] for name in names]
        if not all(isinstance(x, Variable) and not x.is_array for x in block.arguments):
            raise RefusalError("has an input of a type that is not supported")
        names = [fetched[column] for column in sorted(fetched)]
        self.program.output_names += names
        block.results = [scope[name] for name in names]
        return block

    def _declared(self, var: Any, depth: int) -> Variable | Foreign:  # noqa: ANN401
        if var.type.type == schema.DENSE_TENSOR_ARRAY:
            return declared_array(depth)
        if var.type.type != schema.DENSE_TENSOR:
            return Foreign(f"a value of type {var.type.type}")
        tensor = var.type.dense_tensor.tensor
        if tensor.data_type not in schema.DTYPES and not var.persistable:
            return Foreign(f"a tensor of Paddle's type number {tensor.data_type}")
        variable = Variable(schema.dtype_of(tensor.data_type), declared_shape(tensor.dims), depth)
        if not var.persistable:
            return variable
        variable.weight = Weight(str(var.name), not var.stop_gradient)
        return self.program.weights.setdefault(str(var.name), variable)


def _value(attribute: Any, scope: _Scope) -> Any:  # noqa: ANN401
    if not 0 <= attribute.type < len(_VALUE_FIELDS):
        raise RefusalError(f"has an attribute {quoted(attribute.name)} of a newer format")
    field = _VALUE_FIELDS[attribute.type]
    value = getattr(attribute, field)

    def convert(item: Any) -> object:  # noqa: ANN401
        if field.startswith("scalar"):
            return getattr(item, _SCALAR_FIELDS[item.type])
        return scope[item] if field.startswith("var") else item

    repeats = schema.MESSAGES["Attr"][field][1].startswith("*")
    return [convert(item) for item in value] if repeats else convert(value)
