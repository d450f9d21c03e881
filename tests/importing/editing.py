"""Changes a saved PIR program into one that this Paddle cannot, or would not, write."""

import json


def edit(folder, change):
    """`change` gets the document and its operators."""
    document = json.loads((folder / "model.json").read_text())
    change(document, document["program"]["regions"][0]["blocks"][0]["ops"])
    (folder / "model.json").write_text(json.dumps(document))
    return folder


def first(ops, name):
    return next(op for op in ops if op["#"] == name)


def attribute(op, name):
    return next(each for each in op["A"] if each["N"] == name)["AT"]


class Writer:
    """Writes a program operator by operator. Each method returns the number of a value."""

    def __init__(self):
        self.ops, self._count = [], 0

    def _value(self, shape, dtype):
        self._count += 1
        kind = {"#": "0.t_dtensor", "D": [{"#": f"0.t_{dtype}"}, shape]}
        return {"%": self._count, "TT": kind}

    def op(self, kind, *inputs, out=(), of="f32", **attributes):
        """`out` and `of` are the result's shape and dtype. 0 stands for an absent input."""
        tags = {"dtype": "1.a_dtype"}
        named = [{"N": k, "AT": {"#": tags.get(k, ""), "D": v}} for k, v in attributes.items()]
        operands, name = [{"%": each} for each in inputs], kind if "." in kind else f"1.{kind}"
        self.ops.append({"#": name, "I": operands, "O": [self._value([*out], of)], "A": named})
        return self._count

    def another_result(self, of="f32"):
        self.ops[-1]["O"].append(self._value([], of))
        return self._count

    def input(self, shape, of="f32"):
        return self.op("data", out=shape, of=of, name=f"x{len(self.ops)}")

    def integers(self, *values):
        return self.op("full_int_array", of="i64", value=[*values], dtype="int64")

    def full(self, shape, value=1.0, dtype="float32"):
        return self.op("full", out=shape[:16], shape=shape, value=value, dtype=dtype)

    def weight(self, name, shape):
        self.ops.append({"#": "p", "A": [0, 0, 0, name], "O": self._value(shape, "f32")})
        return self._count

    def save(self, folder, *results):
        for column, each in enumerate(results):
            self.op("fetch", each, col=column)
        program = {"regions": [{"blocks": [{"args": [], "ops": self.ops}]}]}
        document = {"base_code": {"version": 4}, "program": program}
        (folder / "model.json").write_text(json.dumps(document, separators=(",", ":")))
        return folder
