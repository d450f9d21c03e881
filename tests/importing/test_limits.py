"""No file costs more than its size allows, and a damaged one is told from a fault of ours."""

import contextlib
import json
import math
import os
import random
import shutil
import tempfile
from pathlib import Path

from support import peak_memory, run_capped
from support.programs import trained

import torch_paddle as tp
from importing import written
from importing.editing import Writer
from torch_paddle._programs.readers import finding, schema

DTYPES = {"0.t_bool": "bool", "0.t_i32": "int32", "0.t_i64": "int64", "0.t_c64": "complex64"}


def sum_over_nothing(w, _):
    return w.op("sum", w.full([8192, 8192, 0]), w.integers(2))


def norm_with_an_empty_weight(w, folder):
    description = schema.parse("TensorDesc", b"")
    description.data_type, description.dims[:] = 5, [2**27, 0]
    data = description.SerializeToString()
    (folder / "model.pdiparams").write_bytes(bytes(16) + len(data).to_bytes(4, "little") + data)
    return w.op("batch_norm", w.input([1, 1]), *[w.weight("w", [2**27, 0])] * 4, is_test=True)


def many_empty_parts(w, _):
    return w.op("split_with_num", w.full([0]), w.integers(0), num=2**22)


def many_dimensions(w, _):
    return w.op("sum", w.full([0] + [2] * 28 + [1] * 11), w.integers(0))


def a_list_that_doubles(w, _):
    parts = w.input([1])
    for _ in range(21):
        parts = w.op("0.combine", parts, parts)
    return w.op("stack", parts)


def many_sizes(w, _):
    sizes = w.input([1024], "i64")
    for _ in range(8):
        sizes = w.op("0.combine", sizes, sizes)
    return w.op("tile", w.input([1]), sizes)


def many_sections(w, _):
    sections = w.op("0.combine", *[w.full([1024], 0, "int64")] * 400)
    return w.op("split", w.full([0] + [1] * 15), sections, w.integers(0))


def many_wide_constants(w, _):
    parts = [w.full([2**20], index, "complex128") for index in range(20)]
    return w.op("add_n", w.op("0.combine", *parts))


COSTLY = [
    sum_over_nothing,
    norm_with_an_empty_weight,
    many_empty_parts,
    many_dimensions,
    a_list_that_doubles,
    many_sizes,
    many_sections,
    many_wide_constants,
]


def load_costly_programs():
    outcomes = []

    def load(folder):
        try:
            outcomes.append(type(tp.jit.load(folder)).__name__)
        except ValueError as error:
            outcomes.append(str(error).partition(".json ")[2].split()[0])

    for build in COSTLY:
        with tempfile.TemporaryDirectory() as name:
            writer, folder = Writer(), Path(name)
            writer.save(folder, build(writer, folder))
            assert (folder / "model.json").stat().st_size < 6000, build
            assert peak_memory(lambda folder=folder: load(folder)) < 100e6, build
    assert outcomes == [
        "GraphModule",
        "is",
        "is",
        "declares",
        "has",
        "needs",
        "is",
        "GraphModule",
    ], outcomes


def test_small_files_cost_little():
    run_capped(load_costly_programs)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def mutated(data, suffix, r):
    """Half of the changes keep the format whole, so that they reach the translations."""
    odd = [0, -1, 1, 3, 2**31 - 1, 2**62, -(2**40)]
    if suffix == ".json" and r.random() < 0.8:
        document = json.loads(data)
        spots = [
            (v, k) for v, k in places(document) if r.random() < 0.1 or type(v[k]) in (int, float)
        ]
        for owner, key in r.sample(spots, 3):
            owner[key] = r.choice([*odd, *odd, 1e300, None, "x", [], [2**30] * 3, {}])
        return json.dumps(document).encode()
    if suffix == ".pdmodel" and r.random() < 0.5:
        message = schema.parse("ProgramDesc", data)
        attributes = [each for block in message.blocks for op in block.ops for each in op.attrs]
        for each in r.sample(attributes, 3):
            each.i = each.block_idx = r.choice(odd[:5])
            each.ints[:], each.longs[:] = [r.choice(odd[:5]) for _ in each.ints], [r.choice(odd)]
        return message.SerializeToString()
    start = r.randrange(len(data))
    return data[:start] + r.randbytes(r.randint(0, 3)) + data[start + r.choice([1, 2, 10**9]) :]


def fuzz():
    r, outcomes = random.Random(0), set()
    for folder in sorted(Path(os.environ["PROGRAMS"]).iterdir()):
        rounds = 12 if folder.name == "tables" or (folder / "__model__").exists() else 60
        for path in sorted(set(folder.iterdir()) - {folder / "inputs.pt", folder / "trials"}):
            data = path.read_bytes()
            for _ in range(rounds):
                path.write_bytes(mutated(data, finding.suffix_of(path.name), r))
                try:
                    outcomes.add(type(tp.jit.load(folder)).__name__)
                except NotImplementedError:
                    outcomes.add("NotImplementedError")
                except (ValueError, FileNotFoundError):
                    outcomes.add("ValueError")
            path.write_bytes(data)
    assert outcomes == {"GraphModule", "NotImplementedError", "ValueError"}


def test_damaged_programs_give_an_error_or_a_model(paddle, tmp_path, monkeypatch):
    from importing import cases

    shutil.copytree(trained("tables"), tmp_path / "tables")
    for name in [
        "creation",
        "control_flow",
        "manipulation",
        "shape_arithmetic",
        "arrays",
        "proposals",
        "quantization",
    ]:
        cases.write(cases.build(name, 1), tmp_path / name)
    for name in ["classifier", "detector", "encoder"]:
        shutil.unpack_archive(written.FOLDER / "1.8.5" / f"{name}.tar.gz", tmp_path / name)
    monkeypatch.setenv("PROGRAMS", str(tmp_path))
    run_capped(fuzz)


def alone(op, makers, declared, r):
    """The operations that `op` needs. Each of its tensors is an input, or else a constant."""
    for number in dict.fromkeys(each["%"] for each in op["I"] if each["%"]):
        if (maker := makers[number])["#"] in ("0.combine", "1.full", "1.full_int_array"):
            yield from alone(maker, makers, declared, r)
            continue
        (w := Writer()).input([])
        tag, shape = declared[number]["TT"]["D"][:2]
        shape = r.choice([shape] * 4 + [[], [0], shape[1:], [*shape, 2**20]])
        if r.random() < 0.4:
            w.full(
                [abs(n) for n in shape], r.choice([0, 1, 2**30]), DTYPES.get(tag["#"], "float32")
            )
        result = {"%": number, "TT": {"#": "0.t_dtensor", "D": [tag, shape]}}
        yield w.ops[-1] | {"O": [result]}
    yield op


def fuzz_operators():
    r, tried, folder = random.Random(0), set(), Path(os.environ["PROGRAMS"])
    for path in sorted(folder.glob("*/model.json")):
        ops = json.loads(path.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
        results = [(each, op) for op in ops for each in ([op["O"]] if op["#"] == "p" else op["O"])]
        makers, declared = ({pair[0]["%"]: pair[side] for pair in results} for side in (1, 0))
        for op in (op for op in ops if op["#"].startswith("1.") and op["#"] not in tried):
            tried.add(op["#"])
            for _ in range(int(os.environ.get("FUZZ_ROUNDS", "6"))):
                w = Writer()
                w.ops = [each | {"OA": []} for each in alone(op, makers, declared, r)]
                file = w.save(folder, op["O"][0]["%"]) / "model.json"
                if r.random() < 0.7:
                    file.write_bytes(with_odd_numbers(file.read_bytes(), r))
                with contextlib.suppress(ValueError, NotImplementedError):
                    tp.jit.load(file)
    assert len(tried) > 200


def with_odd_numbers(data, r):
    document = json.loads(data)
    ops = document["program"]["regions"][0]["blocks"][0]["ops"]
    spots = [(v, k) for op in ops[:-1] for v, k in places(op["A"]) if k == "D" or type(k) is int]
    spots = [
        (v, k) for v, k in spots if type(v[k]) in (int, float) or (k == "D" and type(v[k]) is list)
    ]
    for owner, key in r.sample(spots, min(len(spots), r.randint(1, 2))):
        is_list = isinstance(owner[key], list)
        numbers = [
            0,
            -1,
            1,
            5,
            -7,
            2**15,
            2**31 - 1,
            2**62,
            *[1e300, math.nan] * (type(owner[key]) is float),
        ]
        owner[key] = r.choice([[], owner[key][1:], owner[key] * 2] if is_list else numbers)
    return json.dumps(document).encode()


def test_no_operand_or_attribute_breaks_a_translation(paddle, tmp_path, monkeypatch):
    """Each operator is loaded alone, so that a change is sure to reach it."""
    from importing import cases

    for name, function in cases.CASES.items():
        if function.__module__.rpartition(".")[2] in (
            "algebra",
            "functions",
            "selection",
            "signals",
        ):
            cases.write(cases.build(name, 1), tmp_path / name)
    monkeypatch.setenv("PROGRAMS", str(tmp_path))
    run_capped(fuzz_operators)
