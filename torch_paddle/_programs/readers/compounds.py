"""Splits the operators of Paddle 1 that PIR spells as two."""

from torch_paddle._programs.program import MAX_NESTING, Operation, Variable


def split(name: str, operation: Operation) -> list[Operation]:
    """`name` is the file's. What does not fit stays among the attributes, and is refused."""
    attributes = operation.attributes
    match name, operation.inputs, operation.outputs:
        case "mul", [Variable() as x, Variable(shape=(rows, _))], _:
            kept = attributes.pop("x_num_col_dims", 1)
            if kept != len(x.shape) - 1:
                axes = {"start_axis": kept, "stop_axis": -1}
                return _after(
                    Operation("flatten", [x], [], axes), (*x.shape[:kept], rows), operation
                )
        case "lookup_table" | "one_hot", [Variable() as ids, *_], _:
            return _after(Operation("squeeze", [ids, [-1]], []), ids.shape[:-1], operation)
        case "matmul", _, [Variable(), *_] if "alpha" in attributes:
            return _before(operation, Operation("scale", [attributes.pop("alpha")], []))
        case "multiclass_nms", _, [Variable(), *_]:
            return _before(operation, Operation("mark_empty", [], []))
    return [operation]


def _after(
    first: Operation, shape: tuple[int | None, ...], operation: Operation
) -> list[Operation]:
    """`first` makes the operation's first operand."""
    (dtype,) = (x.dtype for x in first.inputs if isinstance(x, Variable))
    operation.inputs[0] = between = Variable(dtype, shape, MAX_NESTING + 1)
    first.outputs = [between]
    return [first, operation]


def _before(operation: Operation, last: Operation) -> list[Operation]:
    """`last` takes the operation's first result."""
    out = operation.outputs[0]
    assert isinstance(out, Variable)
    operation.outputs[0] = between = Variable(out.dtype, out.shape, MAX_NESTING + 1)
    last.inputs, last.outputs = [between, *last.inputs], [out]
    return [operation, last]
