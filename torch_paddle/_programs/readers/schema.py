"""The parts of Paddle's protobuf messages that an inference model needs."""

from typing import Any

import torch
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from torch_paddle._programs.program import RefusalError

# Each field's number and type, with a star if it repeats. Enumerations are read as integers.
MESSAGES = {
    "ProgramDesc": {
        "blocks": (1, "*BlockDesc"),
        "version": (4, "Version"),
        "op_version_map": (5, "OpVersionMap"),
    },
    "OpVersionMap": {},
    "Version": {"version": (1, "int64")},
    "BlockDesc": {"vars": (3, "*VarDesc"), "ops": (4, "*OpDesc")},
    "VarDesc": {
        "name": (1, "string"),
        "type": (2, "VarType"),
        "persistable": (3, "bool"),
        "stop_gradient": (6, "bool"),
    },
    "VarType": {"type": (1, "int32"), "dense_tensor": (3, "DenseTensorDesc")},
    "DenseTensorDesc": {"tensor": (1, "TensorDesc")},
    "TensorDesc": {"data_type": (1, "int32"), "dims": (2, "*int64")},
    "OpDesc": {
        "inputs": (1, "*Var"),
        "outputs": (2, "*Var"),
        "type": (3, "string"),
        "attrs": (4, "*Attr"),
    },
    "Var": {"parameter": (1, "string"), "arguments": (2, "*string")},
    # After the name and the type, the fields are in the order of the type's values.
    "Attr": {
        "name": (1, "string"),
        "type": (2, "int32"),
        "i": (3, "int32"),
        "f": (4, "float"),
        "s": (5, "string"),
        "ints": (6, "*int32"),
        "floats": (7, "*float"),
        "strings": (8, "*string"),
        "b": (10, "bool"),
        "bools": (11, "*bool"),
        "block_idx": (12, "int32"),
        "l": (13, "int64"),
        "blocks_idx": (14, "*int32"),
        "longs": (15, "*int64"),
        "float64s": (16, "*double"),
        "var_name": (17, "string"),
        "vars_name": (18, "*string"),
        "float64": (19, "double"),
        "scalar": (20, "Scalar"),
        "scalars": (21, "*Scalar"),
    },
    "Scalar": {"type": (1, "int32"), "b": (2, "bool"), "i": (3, "int64"), "r": (4, "double")},
}

DENSE_TENSOR, DENSE_TENSOR_ARRAY = 7, 13
DTYPES = {
    0: torch.bool,
    1: torch.int16,
    2: torch.int32,
    3: torch.int64,
    4: torch.float16,
    5: torch.float32,
    6: torch.float64,
    20: torch.uint8,
    21: torch.int8,
    22: torch.bfloat16,
    23: torch.complex64,
    24: torch.complex128,
}


def _pool() -> descriptor_pool.DescriptorPool:
    """It is apart from the default pool, where Paddle registers the same names."""
    file = descriptor_pb2.FileDescriptorProto(name="program.proto", syntax="proto2")
    kinds = descriptor_pb2.FieldDescriptorProto
    for message_name, fields in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, spelling) in fields.items():
            label = kinds.LABEL_REPEATED if spelling[0] == "*" else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if (kind := spelling.lstrip("*")) in MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _pool()


def parse(message: str, data: bytes) -> Any:  # noqa: ANN401
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(message)).FromString(data)


def dtype_of(code: int) -> torch.dtype:
    if code not in DTYPES:
        raise RefusalError(f"has a tensor of Paddle's type number {code}, which is not supported")
    return DTYPES[code]
