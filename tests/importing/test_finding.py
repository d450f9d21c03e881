"""Which model a path means."""

import io
import json
import shutil
import tarfile
import zipfile

import pytest
import torch
from support.programs import assert_agree, trained

import torch_paddle as tp

X = torch.linspace(-1, 1, 8).reshape(2, 4)


def test_any_name_of_a_model_serves(original, folder):
    (folder / "config.json").write_text("{}")
    (folder / "model.yml").write_text("")
    text = json.dumps(json.loads((folder / "model.json").read_text()), indent=2, sort_keys=True)
    (folder / "model.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    for name in ["", "model", "model.json", "model.pdiparams", "model.yml", "config.json"]:
        assert_agree(tp.jit.load(str(folder / name))(X), tp.jit.load(original)(X))
    shutil.copy(folder / "model.json", folder / "other.json")
    with pytest.raises(ValueError, match=r"several models.*name one of 'model.json', 'other.json'"):
        tp.jit.load(folder)


def test_missing_files_are_named(folder):
    with pytest.raises(FileNotFoundError, match=r"absent\.json"):
        tp.jit.load(folder / "absent")
    (folder / "model.pdiparams").rename(folder / "model.pdparams")
    with pytest.raises(FileNotFoundError, match=r"model\.pdiparams is missing"):
        tp.jit.load(folder)
    with pytest.raises(ValueError, match="is a checkpoint"):
        tp.jit.load(folder / "model.pdparams")
    (folder / "model.json").unlink()
    with pytest.raises(FileNotFoundError, match="has no Paddle program"):
        tp.jit.load(folder)


@pytest.mark.parametrize("name", ["new.json.bak", "model.json.bak", "new.yml", "new.json", "notes"])
def test_a_file_never_stands_for_its_neighbour(folder, name):
    (folder / name).write_text("{}")
    with pytest.raises((ValueError, FileNotFoundError), match=name):
        tp.jit.load(folder / name)


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_an_archive_is_read_in_place(original, folder, tmp_path, kind):
    inner = shutil.copytree(trained("classifier"), tmp_path / "packed" / "inner")
    (inner / "._inference.pdmodel").write_bytes(b"\0\5\26\7")
    archive = shutil.make_archive(folder / "model", kind, inner.parent)
    before, x = sorted(folder.iterdir()), torch.randn(1, 3, 48, 64)
    model, unpacked = tp.jit.load(archive), tp.jit.load(inner)
    assert torch.equal(model(x), unpacked(x))
    assert model.state_dict().keys() == unpacked.state_dict().keys()
    assert sorted(folder.iterdir()) == before
    with open(archive, "r+b") as file:  # noqa: PTH123
        file.truncate(300_000)
    with pytest.raises(ValueError, match="is truncated or damaged"):
        tp.jit.load(archive)
    shutil.copytree(original, inner.with_name("other"))
    with pytest.raises(ValueError, match=r"several models.*unpack it"):
        tp.jit.load(shutil.make_archive(folder / "two", kind, inner.parent))


def test_an_archive_cannot_expand_without_bound_or_lead_outside(folder):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.pdmodel", bytes(2**24))
    with pytest.raises(ValueError, match="expands more than the limit"):
        tp.jit.load(folder / "a.zip")
    with tarfile.open(folder / "b.tar", "w") as tar:
        tar.add(folder / "model.json", "model.json")
        link = tarfile.TarInfo("model.pdiparams")
        link.type, link.linkname = tarfile.SYMTYPE, str(folder / "model.pdiparams")
        tar.addfile(link, io.BytesIO())
    with pytest.raises(FileNotFoundError, match=r"model\.pdiparams is missing"):
        tp.jit.load(folder / "b.tar")


def test_ordinary_layouts(original, folder):
    expected = tp.jit.load(original)(X)
    (folder / "._model.pdmodel").write_bytes(b"\0\5\26\7")
    shutil.copytree(folder, folder.parent / ".ipynb_checkpoints")
    for file in folder.glob("model.*"):
        file.rename(file.with_suffix(file.suffix.upper()))
    for path in folder, folder.parent, folder / "model", folder / "model.PDIPARAMS":
        assert_agree(tp.jit.load(path)(X), expected)
    assert len(tp.load(folder / "model.PDIPARAMS")) == 4


def test_two_programs_for_one_name_are_a_question(folder):
    for file in trained("classifier").glob("*.pd*"):
        shutil.copy(file, folder / file.name.replace("inference", "model"))
    for name in ["", "model", "model.pdiparams"]:
        with pytest.raises(ValueError, match=r"name one of .*model\.json.*model\.pdmodel"):
            tp.jit.load(folder / name)
    assert tp.jit.load(folder / "model.pdmodel")(torch.randn(1, 3, 48, 64)).shape == (1, 2)


def test_a_folder_and_a_prefix_of_one_name_are_a_question(original, folder):
    shutil.copytree(original, folder / "model")
    shutil.copytree(original, folder / "other")
    (folder / "other.json").write_text("{}")
    assert tp.jit.load(folder / "other")(X).shape == (2, 2)
    with pytest.raises(ValueError, match=r"several models"):
        tp.jit.load(folder / "model")


def test_weights_under_another_name(original, folder):
    (folder / "model.pdiparams").rename(folder / "best.pdiparams")
    with pytest.raises(FileNotFoundError, match=r"pass it as weights=; there is 'best\.pdiparams'"):
        tp.jit.load(folder)
    archive = shutil.make_archive(folder.with_name("packed"), "tar", folder)
    for path in folder, archive:
        for weights in folder / "best.pdiparams", "best.pdiparams":
            assert_agree(tp.jit.load(path, weights=weights)(X), tp.jit.load(original)(X))
    with pytest.raises(FileNotFoundError, match=r"worst\.pdiparams, which is not a file"):
        tp.jit.load(folder, weights="worst.pdiparams")
