"""load, on files that are made to crash it, hang it or take its memory."""

import collections
import io
import pickle
import random
import struct

import numpy as np
import pytest
from support import run_capped

import torch_paddle as tp

HEAD = b"\x80\x04"


class SharesItsBytes:
    def __reduce__(self, data=bytes(100_000), reduced=np.zeros(1, "u1").__reduce__()):  # noqa: B008
        function, args, (version, _, dtype, order, _) = reduced
        return function, args, (version, (len(data),), dtype, order, data)


def hostile_files():
    """Each with what its error says."""
    ladder = [()]
    for _ in range(300):
        ladder.append((ladder[-1],))
    parts = {"a": np.zeros(100_000)}
    split = {"all": {"OriginShape": (-1,), "slices": ["a"]}}
    colliding = b"".join(pickle.dumps(n * (2**61 - 1), 2)[2:-1] + b"N" for n in range(2000))
    return [
        (HEAD + b"})" + b"\x85" * 200_000 + b"Ns.", "more than 100 deep"),
        (HEAD + b"]" * 200_000 + b"a" * 199_999 + b".", "more than 100 deep"),
        (pickle.dumps(ladder), "more than 100 deep"),
        (HEAD + b"})" + b"2\x86" * 60 + b"Ns.", "repeats its contents"),
        (HEAD + b"\x8f()" + b"2\x86" * 60 + b"\x90.", "repeats its contents"),
        (pickle.dumps([SharesItsBytes() for _ in range(15_000)]), "repeats its contents"),
        (pickle.dumps([parts | {"UnpackBigParamInfor@@": split} for _ in range(9000)]), "repeats"),
        (HEAD + b"}(" + colliding + b"u.", "keys with one hash"),
        (HEAD + b"Nr" + struct.pack("<I", 2**27) + b".", "memo slot 134217728"),
        *(
            (HEAD + opcode + struct.pack("<Q", 2**40) + b".", "declares 1099511627776 bytes")
            for opcode in [b"\x8e", b"\x8d", b"\x96"]
        ),
        (HEAD + b"\x8b" + struct.pack("<I", 2**30) + b".", "declares"),
    ]


def refuse_hostile_files():
    for data, cause in hostile_files():
        with pytest.raises(ValueError, match=cause):
            tp.load(io.BytesIO(data))


def fuzz():
    state = collections.OrderedDict(w=np.ones((2, 3), "f4"), b=np.arange(3, dtype=">i8"))
    value = {"model": state, "more": [{1, 2}, ("a", np.True_), 1j, b"\xff", np.array([True])]}
    files = [pickle.dumps(value, protocol) for protocol in range(2, 6)]
    rng, outcomes = random.Random(0), collections.Counter()
    for _ in range(6000):
        data = bytearray(rng.choice(files))
        for _ in range(rng.choice([1, 1, 2, 5])):
            at, other = rng.randrange(2, len(data)), rng.randrange(len(data))
            flipped, piece = bytes([data[at] ^ 1 << rng.randrange(8)]), data[other : other + 9]
            data[at : at + 1] = rng.choice([flipped, b"", rng.randbytes(1), piece, piece * 50])
        try:
            repr(tp.load(io.BytesIO(data)))
            outcomes["loaded"] += 1
        except ValueError as error:
            outcomes[str(error).partition(":")[0]] += 1
    assert outcomes.keys() == {"loaded", "load"}
    assert min(outcomes.values()) > 100


def test_hostile_and_damaged_files_give_an_error():
    run_capped(refuse_hostile_files, fuzz)


@pytest.mark.parametrize(
    ("limit", "data", "cause"),
    [("MAX_OPCODES", b"N0" * 99, "instructions"), ("MAX_CONTAINERS", b"\x8f" * 101, "containers")],
)
def test_the_limits_on_counts(limit, data, cause, monkeypatch):
    monkeypatch.setattr(tp._pickles.parser, limit, 100)
    with pytest.raises(ValueError, match=f"more than 100 .*{cause}"):
        tp.load(io.BytesIO(HEAD + data + b"N."))
