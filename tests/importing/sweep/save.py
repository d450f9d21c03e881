"""Saves each call in a folder of its own, with Paddle's results. It needs no torch_paddle."""

import faulthandler
import os
import signal
import sys
from pathlib import Path

# Paddle 2.6 crashes if it is imported before torch.
import torch
from support.programs import predictor, save, wrap

from importing.sweep import calls

paddle = calls.paddle


def save_call(source, inputs, folder, dynamic=()):
    code = compile(source, "call", "eval")
    names = [name for name in inputs if name in code.co_names] or ["x"]
    scope = vars(paddle) | {"F": paddle.nn.functional}

    def forward(*given):
        results = paddle.utils.flatten(eval(code, scope | dict(zip(names, given, strict=True))))
        # Paddle needs every input to be used.
        return [each for each in results if each is not None] + [*map(paddle.shape, given)]

    given, layer = [inputs[name] for name in names], wrap(forward)
    layer.eval()
    run = predictor(save(layer, folder, given, dynamic))
    results = run(*given)
    is_random = any(
        not a.nan_to_num().equal(b.nan_to_num())
        for _ in range(3)
        for a, b in zip(results, run(*given), strict=True)
    )
    torch.save((source, given, results, is_random), folder / "results.pt")


def save_all(sources, inputs, root, dynamic=()):
    """Paddle crashes or hangs on some calls, so a child saves them, and another takes over."""
    folders = {root / f"{index:04}": source for index, source in enumerate(sources)}
    while left := [folder for folder in folders if not folder.exists()]:
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        paddle.disable_signal_handler()
        faulthandler.disable()
        for folder in left:
            folder.mkdir(parents=True)
            (note := folder / "failure.txt").write_text(f"{folders[folder]}: crashed")
            signal.alarm(20)
            try:
                save_call(folders[folder], inputs, folder, dynamic)
                note.unlink()
            except Exception as error:
                note.write_text(f"{folders[folder]}: {' '.join(str(error).split())[-200:]}")
        os._exit(0)


if __name__ == "__main__":
    save_all(calls.public_calls(), calls.inputs(), Path(sys.argv[1]))
