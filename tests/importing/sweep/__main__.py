"""Run it in tests/, with any release of Paddle from 2.6 on: python -m importing.sweep [CALL...]"""

import argparse
import collections
import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

# Paddle 2.6 crashes if it is imported before torch.
import torch
from support.programs import assert_agree, predictor, save, wrap

import torch_paddle as tp
from importing.sweep import calls

paddle = calls.paddle


def saved(source, inputs, folder, dynamic):
    code = compile(source, "call", "eval")
    names = [name for name in inputs if name in code.co_names] or ["x"]
    scope = vars(paddle) | {"F": paddle.nn.functional}

    def forward(*given):
        results = paddle.utils.flatten(eval(code, scope | dict(zip(names, given, strict=True))))
        # The predictor gives no complex numbers. Paddle must use each input, and 3.0.0 a weight.
        parts = [paddle.as_real(x) if x.is_complex() else x for x in results if x is not None]
        return [*parts, *map(paddle.shape, given), spare.weight]

    spare = paddle.nn.Embedding(1, 1)
    given, layer = [inputs[name] for name in names], wrap(forward, spare=spare)
    layer.eval()
    save(layer, folder, given, dynamic)
    return given


def compare(model, run, given):
    """Of random results, it compares the shapes and dtypes."""
    expected = run(*given)
    is_random = any(
        a.numpy().tobytes() != b.numpy().tobytes()
        for _ in range(4)
        for a, b in zip(expected, run(*given), strict=True)
    )
    try:
        results = model(*given)
    except Exception as error:
        return "raises", error
    try:
        pairs = ([*map(torch.zeros_like, x)] if is_random else x for x in (results, expected))
        assert_agree(*pairs, 1e-4)
    except AssertionError as error:
        return "differs", error
    return "agrees", ""


def outcomes(source, inputs, options):
    """Gives the kind of input, a verdict and its cause. Only Paddle's errors escape."""
    with tempfile.TemporaryDirectory() as name:
        given = saved(source, inputs, folder := Path(name), (0,) * options.corners)
        (run := predictor(folder))(*given)
        try:
            model = tp.jit.load(folder)
        except Exception as error:
            yield "plain", "refused", str(error).replace(name, "")
            return
        yield "plain", *compare(model, run, given)
        for kind, other in calls.variants(given).items() if options.corners else []:
            yield kind, *compare(model, run, other)


def work(sources, inputs, options, pipe):
    paddle.disable_signal_handler()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for source in sources:
        signal.alarm(20)
        torch.manual_seed(0)
        try:
            for kind, verdict, cause in outcomes(source, inputs, options):
                pipe.send((kind, verdict, " ".join(str(cause).split())[:200]))
        except Exception as error:
            pipe.send(("any", "Paddle fails", " ".join(str(error).split())[-120:]))
        pipe.send(None)


def sweep(sources, inputs, options):
    """Paddle crashes or hangs on some calls, so a child makes them, and another takes over."""
    left, context = collections.deque(sources), multiprocessing.get_context("fork")
    while left:
        reader, writer = context.Pipe(duplex=False)
        (child := context.Process(target=work, args=(left, inputs, options, writer))).start()
        writer.close()
        while left:
            try:
                yield from ((left[0], *outcome) for outcome in iter(reader.recv, None))
            except EOFError:
                yield left.popleft(), "any", "Paddle fails", "a crash"
                break
            left.popleft()
        child.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", help="such as 'tan(x)'; by default, all public ones")
    parser.add_argument("--corners", action="store_true", help="also ties, NaN and empty batches")
    parser.add_argument("--dtype", default="float32", help="of x and y; not a complex one")
    parser.add_argument("--scalars", action="store_true", help="x and y without dimensions")
    options, inputs = parser.parse_args(), calls.inputs()
    for name in "xy":
        x = inputs[name][0, 0] if options.scalars else inputs[name]
        dtype = getattr(torch, options.dtype)
        inputs[name] = (x if dtype.is_floating_point else x * 3).to(dtype)
    counts = collections.Counter()
    for source, kind, verdict, cause in sweep(
        options.calls or calls.public_calls(), inputs, options
    ):
        counts[kind, verdict] += 1
        if verdict != "agrees":
            print(f"{verdict} ({kind}): {source}: {cause}", flush=True)
    print(*(f"{n} {verdict} ({kind})" for (kind, verdict), n in sorted(counts.items())), sep="\n")
