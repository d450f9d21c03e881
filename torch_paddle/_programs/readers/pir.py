"""Reads the JSON in which Paddle 3 saves a program."""

import json
from typing import Any

import torch

from torch_paddle._programs.program import (
    MAX_OPERANDS,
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
from torch_paddle._programs.releases import PIR_RELEASES, Release

NEWEST_VERSION = max(PIR_RELEASES)

_DTYPES = {
    "0.t_bool": torch.bool,
    "0.t_ui8": torch.uint8,
    "0.t_i8": torch.int8,
    "0.t_i16": torch.int16,
    "0.t_i32": torch.int32,
    "0.t_i64": torch.int64,
    "0.t_bf16": torch.bfloat16,
    "0.t_f16": torch.float16,
    "0.t_f32": torch.float32,
    "0.t_f64": torch.float64,
    "0.t_c64": torch.complex64,
    "0.t_c128": torch.complex128,
}
_DTYPE_NAMES = {str(dtype).removeprefix("torch."): dtype for dtype in _DTYPES.values()}
# These tell where an operator came from and where it ran, and not what it computes.
_ANNOTATIONS = {"struct_name", "place", "stop_gradient", "persistable", "op_callstack"}


def read(data: bytes, size: int) -> Program:
    document = json.loads(data)
    if not isinstance(document, dict) or "base_code" not in document:
        raise RefusalError("is JSON, but not a Paddle program")
    if (version := document["base_code"]["version"]) > NEWEST_VERSION:
        raise RefusalError(
            f"has version {quoted(version)} of the format, which is newer than the "
            f"{NEWEST_VERSION} that this torch_paddle reads"
        )
    reader = _Reader(Program(Release(*PIR_RELEASES[max(version, 1)]), size))
    (region,) = document["program"]["regions"]
    refuse_training(op["#"] for block in region["blocks"] for op in block["ops"])
    reader.read_region(region, reader.program.body, 0)
    _detach_stopped(reader.program.body, reader.is_stopped)
    return reader.program


class _Reader:
    def __init__(self, program: Program) -> None:
        self.program = program
        # Each variable's stop_gradient, where the file has it.
        self.is_stopped: dict[Variable, bool] = {}
        self._values: dict[int, Operand] = {0: None}
        self._operand_count = 0

    def read_region(self, region: Any, block: Block, depth: int) -> Block:  # noqa: ANN401
        check_nesting(depth)
        (source,) = region["blocks"]
        for argument in source["args"]:
            self._values[argument["#"]] = variable = _declared(argument["TT"], depth)
            block.arguments.append(variable)
        fetched: dict[Any, Variable] = {}
        names: dict[Any, str] = {}
        for op in source["ops"]:
            if op["#"] == "p":
                self._read_parameter(op)
                continue
            inputs = [self._values[each["%"]] for each in op["I"]]
            # A list is written once, and can be used any number of times.
            self._operand_count += sum(len(_listed(each)) for each in inputs)
            if self._operand_count > (most := min(MAX_OPERANDS, self.program.size)):
                raise RefusalError(f"has more than its size's limit of {most:,} operands")
            outputs = [_declared(each.get("TT"), depth) for each in op["O"]]
            attributes = {a["N"]: _value(a["AT"]) for a in op["A"] if a["N"] not in _ANNOTATIONS}
            match op["#"]:
                case "0.combine":
                    outputs = [[x for each in inputs for x in _listed(each)]]
                case "0.split":
                    (outputs,) = inputs
                case "2.yield":
                    block.results = inputs
                case "1.data" | "1.feed" if depth == 0:
                    self.program.input_names.append(str(attributes["name"]))
                    block.arguments.append(_tensor(outputs[0]))
                case "1.fetch" if depth == 0:
                    fetched[attributes["col"]] = outputs[0]
                    names[attributes["col"]] = str(attributes.get("name", "output"))
                    block.operations.append(Operation("assign", inputs, outputs))
                case name:
                    blocks = [
                        self.read_region(r, Block(), depth + 1) for r in op.get("regions", [])
                    ]
                    operation = Operation(
                        name.removeprefix("1."), inputs, outputs, attributes, blocks
                    )
                    block.operations.append(_without_writing(operation))
            for flags in (_value(a["AT"]) for a in op.get("OA", []) if a["N"] == "stop_gradient"):
                if op["#"] != "0.combine" and isinstance(flags, list):
                    for output, flag in zip(outputs, flags, strict=False):
                        self.is_stopped.update(dict.fromkeys(variables([output]), bool(flag)))
            self._values.update(zip((each["%"] for each in op["O"]), outputs, strict=True))
        block.results += [fetched[column] for column in sorted(fetched)]
        self.program.output_names += [names[column] for column in sorted(names)]
        return block

    def _read_parameter(self, op: Any) -> None:  # noqa: ANN401
        name, (is_stored, is_frozen, is_trainable) = str(op["A"][3]), op.get("OA", (1, 0, 1))
        variable: Operand = None
        if is_stored:
            variable = self.program.weights.setdefault(name, _tensor(_declared(op["O"]["TT"], 0)))
            variable.weight = Weight(name, bool(is_trainable and not is_frozen))
            self.is_stopped[variable] = not variable.weight.is_trainable
        self._values[op["O"]["%"]] = variable


def _detach_stopped(body: Block, is_stopped: dict[Variable, bool]) -> None:
    """Detaches a value whose gradient the model's author stopped, where it meets one that flows."""

    def flows(operands: list[Operand]) -> bool:
        return not all(is_stopped.get(variable, True) for variable in variables(operands))

    if not any(flows(each.outputs) for each in body.operations if each.name != "assign"):
        return  # An export under no_grad stops them all.
    if any(each.blocks for each in body.operations):
        return  # Export stops a loop's result that starts as a constant, though it has a gradient.
    operations: list[Operation] = []
    # What has a gradient in torch, which knows nothing of the flags.
    tracked = {variable for variable, flag in is_stopped.items() if not flag}

    def detached(operand: Operand) -> Operand:
        if isinstance(operand, list):
            return [detached(each) for each in operand]
        if (
            isinstance(operand, Variable)
            and operand in tracked
            and is_stopped.get(operand)
            and operand.dtype.is_floating_point
            and not operand.is_array
        ):
            copy = Variable(operand.dtype, operand.shape)
            operations.append(Operation("share_data", [operand], [copy]))
            return copy
        return operand

    for operation in body.operations:
        if flows(operation.outputs) or operation.name == "assign":
            operation.inputs = detached(operation.inputs)
        if operation.name != "share_data" and tracked.intersection(variables(operation.inputs)):
            tracked.update(v for v in variables(operation.outputs) if v.dtype.is_floating_point)
        operations.append(operation)
    body.operations = operations


def _without_writing(operation: Operation) -> Operation:
    """An operator that works in place becomes one whose result is the variable that it wrote."""
    name, inputs, outputs = operation.name, operation.inputs, operation.outputs
    if name.endswith("_") and name not in ("batch_norm_", "share_data_"):
        target = inputs.pop() if name in ("assign_out_", "assign_value_") else inputs[0]
        if isinstance(target, Variable) and isinstance(result := outputs[0], Variable):
            if (target.dtype, target.shape) == (result.dtype, result.shape):
                outputs[0] = target
            else:
                operation.overwrites = target
    operation.name = name.removesuffix("_")
    return operation


def _listed(operand: Operand) -> list[Operand]:
    return operand if isinstance(operand, list) else [operand]


def _tensor(declared: Operand) -> Variable:
    if not isinstance(declared, Variable) or declared.is_array:
        kind = "a tensor array" if isinstance(declared, Variable) else declared.kind
        raise RefusalError(f"has an input or a weight that is {kind}, which is not supported")
    return declared


def _declared(kind: Any, depth: int) -> Operand:  # noqa: ANN401
    match kind:
        case {"#": "0.t_dtensor", "D": [{"#": tag}, shape, *_]}:
            if tag not in _DTYPES:
                return Foreign(f"a tensor of type {quoted(tag)}")
            return Variable(_DTYPES[tag], declared_shape(shape), depth)
        case {"#": "0.t_vec", "D": items}:
            return [x for item in items for x in _listed(_declared(item, depth))]
        case {"#": "1.t_dense_tensor_array"}:
            return declared_array(depth)
        case {"#": str() as tag} if tag != "NULL":
            return Foreign(f"a value of type {quoted(tag)}")
    return None


def _value(attribute: Any) -> object:  # noqa: ANN401
    match attribute:
        case {"VD": str() as infinity_or_nan}:
            return float(infinity_or_nan)
        case {"#": "0.a_array", "D": items}:
            return [_value(item) for item in items]
        case {"#": "1.a_dtype", "D": name}:
            return None if name.lower().startswith("undefined") else _DTYPE_NAMES.get(name, name)
        case {"#": "0.a_c64" | "0.a_c128", "D": [real, imag]}:
            return complex(real, imag)
        case {"#": "1.a_scalar", "D": [_, value]}:
            return value
    return attribute["D"]
