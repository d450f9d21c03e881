"""What TensorRT 10.15's ONNX parser accepts, of the operators that our graphs may hold."""

from support import require

onnx = require("onnx")

# The parser narrows DOUBLE to FLOAT.
FLOATS = {"DOUBLE", "FLOAT", "FLOAT16", "BFLOAT16"}
NUMBERS = FLOATS | {"INT32", "INT64"}
GROUPS = [
    ({"BOOL"}, "And Not Or"),
    (FLOATS, "BatchNormalization CumSum Exp Floor Log MatMul Resize Sqrt"),
    (FLOATS - {"DOUBLE"}, "RandomUniform RandomUniformLike"),
    (NUMBERS, "Abs Add ArgMax Div Max Min Mod Mul Neg Range Sub TopK"),
    (NUMBERS, "Clip"),  # Its table lists only floats, but its source serves integers too.
    (NUMBERS, "Equal Greater GreaterOrEqual Less LessOrEqual"),
    (NUMBERS, "ReduceMax ReduceProd ReduceSum ReduceSumSquare"),
    (NUMBERS | {"BOOL"}, "Concat Constant ConstantOfShape Expand Gather GatherElements Identity"),
    (NUMBERS | {"BOOL"}, "Reshape Shape Slice Squeeze Transpose Unsqueeze Where"),
    (NUMBERS | {"BOOL", "UINT8"}, "Cast CastLike"),
]
TYPES = {name: types for types, names in GROUPS for name in names.split()}
# Their second input holds axes, which must be known when the engine is built.
WITH_AXES = {"CumSum", "Squeeze", "Unsqueeze", *(name for name in TYPES if "Reduce" in name)}


def objections(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    constants = {tensor.name for tensor in graph.initializer}
    constants |= {node.output[0] for node in graph.node if node.op_type == "Constant"}
    found = set()
    for node in graph.node:
        name = node.op_type
        if name not in TYPES:
            found.add(f"{name} is not supported")
            continue
        operands = [*node.input[:1], *node.output[:1]] if "Cast" in name else node.input[:1]
        for operand in node.input[1:] if name == "Where" else operands or node.output:
            if (dtype := onnx.TensorProto.DataType.Name(types[operand])) not in TYPES[name]:
                found.add(f"{name} takes no {dtype}")
        if name in WITH_AXES and not constants.issuperset(node.input[1:]):
            found.add(f"{name} needs constant axes")
        if name == "RandomUniformLike" and node.input[0] in constants:
            found.add(f"{name} takes no initializer")
        if any(each.name == "antialias" and each.i for each in node.attribute):
            found.add(f"{name} cannot antialias")
    return found
