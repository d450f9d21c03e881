"""What a module says of its inputs and outputs."""

import copy
import pickle

import pytest
import torch
from support.programs import trained

import torch_paddle as tp
from torch_paddle._programs import inputs


def repickled(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("copied", [lambda model: model, copy.deepcopy, repickled])
def test_it_has_the_programs_names_and_sizes(original, copied):
    model = copied(copied(tp.jit.load(original)))
    assert model.input_spec == {"x0": ((2, 4), torch.float32)}
    assert model.output_names == ["fetch_name_0"]


def test_a_pdmodel_and_a_cut():
    model = tp.jit.load(trained("classifier"))
    assert model.input_spec == {"x": ((None, 3, None, None), torch.float32)}
    assert model.output_names == ["softmax_0.tmp_0"]
    assert tp.jit.load(trained("classifier"), outputs="softmax").output_names == ["softmax"]
    assert inputs.spec_of(copy.deepcopy(repickled(model))) == model.input_spec
