"""Runs what jit.export wrote, as its user would."""

import torch

from support import require


def opened(file):
    """The result takes tensors in order, and gives a list. It has the file's names."""
    if file.suffix == ".pt2":
        program = torch.export.load(file)
        module = program.module()

        def run(*inputs):
            results = module(*inputs)
            return [results] if isinstance(results, torch.Tensor) else list(results)

        run.inputs = list(program.graph_signature.user_inputs)
        return run
    onnx, session = require("onnx"), require("onnxruntime").InferenceSession(file)

    def run(*inputs):
        feeds = {name: x.numpy() for name, x in zip(run.inputs, inputs, strict=True)}
        return [torch.tensor(result) for result in session.run(None, feeds)]

    run.model = onnx.load(file)
    onnx.checker.check_model(run.model, full_check=True)
    run.operators = [node.op_type for node in run.model.graph.node]
    run.inputs = [each.name for each in session.get_inputs()]
    run.outputs = [each.name for each in session.get_outputs()]
    return run
