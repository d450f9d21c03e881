"""A model that has something unsupported still gives what comes before it."""

import pytest
import torch
from support.programs import assert_agree, save, wrap

import torch_paddle as tp
from importing.editing import Writer, edit, first

X = torch.linspace(-1, 1, 8).reshape(2, 4)


def test_the_error_names_a_cut_that_loads(original, folder):
    whole = tp.jit.load(original)
    edit(folder, lambda _, ops: first(ops, "1.dropout").update({"#": "1.unheard_of"}))
    with pytest.raises(NotImplementedError, match=r"(?s)unheard_of.*outputs=\['gelu'\]"):
        tp.jit.load(folder)
    trunk = tp.jit.load(folder, outputs=["gelu"])
    assert_agree(trunk(X), tp.jit.load(original, outputs="gelu")(X))
    assert trunk.state_dict().keys() < whole.state_dict().keys()


def test_a_cut_lists_only_what_it_still_needs(tmp_path):
    w = Writer()
    x = w.op("exp", w.input([2]), out=[2])
    needed = w.op("tanh", w.op("first", x, out=[2]), out=[2])
    w.save(tmp_path, needed, w.op("second", x, out=[2]), w.op("sin", x, out=[2]))
    with pytest.raises(NotImplementedError, match=r"first.*\n.*second.*\n.*\['exp', 'sin'\]"):
        tp.jit.load(tmp_path)
    with pytest.raises(NotImplementedError, match=r":\n  first \(1x\)\n.*\['exp'\]"):
        tp.jit.load(tmp_path, outputs="tanh")


def test_a_loop_with_an_unsupported_body_is_cut_off_whole(paddle, tmp_path):
    from importing import cases

    def rename(_, ops):
        body = first(ops, "1.while")["regions"][0]["blocks"][0]["ops"]
        first(body, "1.tanh")["#"] = "1.unheard_of"

    edit(cases.write(cases.build("control_flow", 0), tmp_path), rename)
    with pytest.raises(NotImplementedError, match="unheard_of") as error:
        tp.jit.load(tmp_path)
    (inputs,) = torch.load(tmp_path / "inputs.pt")
    trunk = tp.jit.load(tmp_path, outputs=error.value.cut)
    (linear,) = (each for each in trunk.modules() if isinstance(each, torch.nn.Linear))
    assert_agree(trunk(*inputs), linear(*inputs))


def test_what_will_stay_unsupported_is_named_by_its_kind(paddle, tmp_path):
    loss = paddle.nn.functional.smooth_l1_loss
    save(wrap(lambda x: loss(x.exp(), x)), tmp_path, [X])
    with pytest.raises(NotImplementedError, match="huber_loss, which is a loss"):
        tp.jit.load(tmp_path)
