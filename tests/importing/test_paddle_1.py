"""Paddle 1's folders. test_releases.py checks what their programs compute."""

import shutil
import tarfile

import pytest
import torch
from support.programs import assert_agree

import torch_paddle as tp
from importing import written
from torch_paddle._programs.readers import schema


def unpacked(name, tmp_path):
    archive = written.FOLDER / "1.8.5" / f"{name}.tar.gz"
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "model", filter="data")
    return tmp_path / "model", *written.trials(archive)[0]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("classifier", ["__model__"]),
        ("detector", ["__model__", "__params__"]),
        ("encoder", ["model", "params"]),
    ],
)
def test_any_name_of_a_model_serves(tmp_path, name, files):
    folder, inputs, results = unpacked(name, tmp_path)
    for path in [tmp_path, folder, *(folder / each for each in files)]:
        assert_agree(tp.jit.load(path)(*inputs), results)
    for weights in files[1:]:
        sizes = [
            sorted(x.numel() for x in each)
            for each in (tp.load(folder / weights).values(), tp.jit.load(folder).parameters())
        ]
        assert sizes[0] == sizes[1]


def test_its_layers_are_torchs(tmp_path):
    model = tp.jit.load(unpacked("classifier", tmp_path)[0])
    assert isinstance(model.fc_0, torch.nn.Linear)
    assert model.fc_0.bias is not None
    assert model.conv2d_0.bias is not None


def test_a_newer_program_beside_it_wins(original, tmp_path):
    folder, _, _ = unpacked("detector", tmp_path)
    shutil.copytree(original, folder, dirs_exist_ok=True)
    assert tp.jit.load(folder).code == tp.jit.load(original).code


def test_missing_weights_are_named(tmp_path):
    folder, _, _ = unpacked("classifier", tmp_path)
    (folder / "fc_0.b_0").unlink()
    with pytest.raises(FileNotFoundError, match=r"has none for 'fc_0\.b_0'"):
        tp.jit.load(folder)
    (folder / "fc_0.b_0").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match=r"fc_0\.b_0 is a Git LFS pointer"):
        tp.jit.load(folder)
    shutil.copy(folder / "__model__", tmp_path)
    with pytest.raises(FileNotFoundError, match=r"__params__ beside .* is missing"):
        tp.jit.load(tmp_path)


def test_what_it_lacks_is_named_and_cut_off():
    archive = written.FOLDER / "refused.tar.gz"
    with pytest.raises(
        NotImplementedError, match=r"(?s)is a loss.*ceil_mode.*recurrent \(\.pdmodel"
    ):
        tp.jit.load(archive)
    ((inputs, _),) = written.trials(archive)
    assert_agree(tp.jit.load(archive, outputs="tanh")(*inputs), inputs[0].tanh())


def rename(folder, old, new):
    message = schema.parse("ProgramDesc", (folder / "__model__").read_bytes())
    (block,) = message.blocks
    next(var for var in block.vars if var.name == old).name = new
    for slot in (slot for op in block.ops for slot in op.inputs):
        slot.arguments[:] = [new if name == old else name for name in slot.arguments]
    (folder / "__model__").write_bytes(message.SerializeToString())


@pytest.mark.parametrize("name", ["../secret", "{}/secret", "a/../../secret", "link", "up/secret"])
def test_a_name_never_leads_out_of_the_folder(tmp_path, name):
    folder, _, _ = unpacked("classifier", tmp_path)
    (folder / "fc_0.b_0").rename(tmp_path / "secret")
    (folder / "a").mkdir()
    (folder / "link").symlink_to(tmp_path / "secret")
    (folder / "up").symlink_to(tmp_path)
    rename(folder, "fc_0.b_0", name.format(tmp_path))
    with pytest.raises(FileNotFoundError, match="its folder has none for"):
        tp.jit.load(folder)


def test_a_weight_may_be_in_a_subfolder_and_a_download_cache(tmp_path):
    folder, inputs, results = unpacked("classifier", tmp_path)
    (folder / "head").mkdir()
    (folder / "fc_0.b_0").rename(folder / "head" / "bias")
    rename(folder, "fc_0.b_0", "head/bias")
    assert_agree(
        tp.jit.load(shutil.make_archive(tmp_path / "a", "gztar", folder))(*inputs), results
    )
    (blobs := tmp_path / "blobs").mkdir()
    for number, file in enumerate([each for each in folder.rglob("*") if each.is_file()]):
        file.symlink_to(file.rename(blobs / str(number)))
    assert_agree(tp.jit.load(folder)(*inputs), results)
