"""Prepares a program so that its convolutions and products can become layers with biases."""

import collections

from torch_paddle._programs.program import (
    Block,
    Operation,
    Program,
    Variable,
    Weight,
    extent,
    variables,
)

# Each with the number of operands that come before its bias.
_CONVOLUTIONS = {
    **dict.fromkeys(["conv2d", "conv3d", "depthwise_conv2d"], 2),
    **dict.fromkeys(["conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose"], 3),
}

# For each variable, the operations that read it. None stands for a block that returns it.
Readers = dict[Variable, list[Operation | None]]


def readers_of(program: Program) -> Readers:
    readers: Readers = collections.defaultdict(list)
    for block in program.body.blocks():
        for variable in block.results:
            readers[variable].append(None)
        for operation in block.operations:
            for variable in variables(operation.inputs):
                readers[variable].append(operation)
    return readers


def prepare_layers(program: Program) -> None:
    if any(op.name == "linear_v2" for block in program.body.blocks() for op in block.operations):
        _respell_linears(program)
    for block in program.body.blocks():
        for operation in block.operations:
            # In two dimensions the size is an operand, which the bias follows.
            if operation.name == "conv3d_transpose" and len(operation.inputs) == 2:
                operation.inputs.append(operation.attributes.pop("output_size", None))
    readers = readers_of(program)
    for variable in program.weights.values():
        _transpose_for_linear(variable, readers[variable])
    writes = collections.Counter(
        variable
        for block in program.body.blocks()
        for operation in block.operations
        for variable in variables(operation.outputs)
    )
    for block in program.body.blocks():
        _absorb_biases(block, readers, writes)


def _respell_linears(program: Program) -> None:
    """A CUDA build's linear_v2 becomes the matmul that a CPU build writes, with its bias."""
    readers = readers_of(program)
    for block in program.body.blocks():
        transposes: dict[Variable, Operation] = {}
        needless = set()
        for operation in block.operations:
            match operation:
                case Operation("transpose", [Variable(weight=Weight())], [Variable() as out]):
                    if operation.attributes == {"perm": [1, 0]} and len(readers[out]) == 1:
                        transposes[out] = operation
                case Operation("linear_v2", [_, Variable() as weight, _], _, attributes):
                    operation.name = "matmul"
                    attributes["transpose_y"] = attributes.pop("transpose_weight", False)
                    # With a flag, Paddle transposes the weight twice.
                    if attributes["transpose_y"] is True and weight in transposes:
                        operation.inputs[1] = transposes[weight].inputs[0]
                        attributes["transpose_y"] = False
                        needless.add(transposes[weight])
        block.operations = [each for each in block.operations if each not in needless]


def _transpose_for_linear(variable: Variable, readers: list[Operation | None]) -> None:
    """A matrix that is only ever multiplied from the left gets torch's layout."""
    products = [
        each
        for each in readers
        if each
        and each.name == "matmul"
        and each.inputs[1:2] == [variable]
        and each.inputs.count(variable) == 1
        and each.attributes.get("transpose_y", False) is False
    ]
    if variable.weight and len(variable.shape) == 2 and len(products) == len(readers):
        variable.weight.tensor = variable.weight.tensor.t().contiguous()
        variable.shape = variable.shape[::-1]
        for product in products:
            product.attributes["transpose_y"] = True


def _absorb_biases(block: Block, readers: Readers, writes: dict[Variable, int]) -> None:
    """A layer's bias becomes its last operand, in place of the addition that follows it."""
    makers: dict[Variable, Operation] = {}
    kept = []
    for operation in block.operations:
        match operation:
            case Operation(
                "add", [Variable() as x, Variable() as addend], [Variable() as total]
            ) if (
                x in makers
                and len(readers[x]) == writes[total] == 1
                and not operation.attributes
                and (bias := _bias(makers[x], x, addend, makers.get(addend)))
            ):
                makers[x].inputs.append(bias)
                makers[x].outputs = [total]
            case _:
                kept.append(operation)
                makers.update(
                    (v, operation) for v in variables(operation.outputs) if writes[v] == 1
                )
    block.operations = kept


def _bias(
    layer: Operation, out: Variable, addend: Variable, maker: Operation | None
) -> Variable | None:
    match layer:
        case Operation("matmul", [_, Variable(shape=(_, _), weight=Weight())]):
            trailing = 0
        case Operation(name, [_, Variable(weight=Weight()), *rest]) if 2 + len(
            rest
        ) == _CONVOLUTIONS.get(name):
            is_last = layer.attributes.get("data_format") in ("NHWC", "NDHWC")
            trailing = 0 if is_last else max(len(out.shape) - 2, 0)
        case _:
            return None
    is_reshaped = maker and maker.name in ("reshape", "unsqueeze")
    bias = next(variables(maker.inputs), addend) if maker and is_reshaped else addend
    if not (bias.weight and trailing < len(addend.shape) <= len(out.shape)):
        return None
    channels = out.shape[-1 - trailing]
    is_along_channels = None not in addend.shape and (
        addend.shape[-1 - trailing] == extent(addend.shape) == channels
    )
    return (
        bias
        if is_along_channels and bias.shape == (channels,) and bias.dtype == out.dtype
        else None
    )
