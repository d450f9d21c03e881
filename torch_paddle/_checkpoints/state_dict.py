"""Fills a torch module with a Paddle model's weights."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from torch_paddle import _torch_private
from torch_paddle._checkpoints.conversion import Entry, MisfitError, convert, padding_row
from torch_paddle._checkpoints.interop import as_torch, is_tensor
from torch_paddle._checkpoints.layouts import Slot, rnn_aliases, slots_of, without_ties
from torch_paddle._checkpoints.reader import load
from torch_paddle._listing import listing
from torch_paddle._pickles.values import PADDLE_MARK

_T = TypeVar("_T")
_Rename = Mapping[str, str | None] | Callable[[str], str | None]
_Pairs = list[tuple[Entry, Slot]]
# Tensors of these names often share a shape, so a slip in the order would not show otherwise.
_ROLES = {"weight", "bias", "_mean", "_variance"}


class IncompatibleKeys(NamedTuple):
    """The module's keys that were not filled, and Paddle's names that were not used."""

    missing_keys: list[str]
    unexpected_keys: list[str]


@torch.no_grad()
def load_state_dict(
    module: nn.Module,
    source: object,
    *,
    match: Literal["name", "order"] = "name",
    rename: _Rename | None = None,
    strict: bool = True,
    transpose: Mapping[str, bool] | None = None,
) -> IncompatibleKeys:
    """Copy a Paddle model's parameters and buffers into ``module``, in torch's layouts.

    Args:
        module: Its layers' types decide what is transposed or joined. It keeps its dtypes and
            devices.
        source: A path, what :func:`load` returned, a Paddle layer or its ``state_dict()``.
        match: Whether tensors pair up by name, or in the order in which they were defined.
        rename: From Paddle's names to the module's: a function, or a mapping of prefixes made of
            whole components, of which the longest applies. None for a name leaves that tensor out.
        strict: Whether a tensor that only one side has is an error.
        transpose: For prefixes of the module's keys, whether Paddle's matrix is transposed. It is
            for layers whose types do not tell.

    Returns:
        ``missing_keys`` and ``unexpected_keys``, which are empty if ``strict`` is set.

    Raises:
        ValueError: Lists what is unmatched or does not fit. The module is then untouched.
    """
    slots = _slots(module)
    if match not in ("name", "order"):
        raise ValueError(f"load_state_dict: match must be 'name' or 'order', but it is {match!r}")
    if not (rename is None or callable(rename) or isinstance(rename, Mapping)):
        raise TypeError(
            f"load_state_dict: rename must be a mapping or a function, but it is {rename!r}"
        )
    if not (transpose is None or isinstance(transpose, Mapping)):
        raise TypeError(
            "load_state_dict: transpose must be a mapping, such as {'head.weight': True}, but it "
            f"is {transpose!r}"
        )
    every = _renamed(_read(source), rename)
    entries = [entry for entry in every if entry.name]
    if match == "name":
        pairs = _by_name(entries, slots)
    else:
        pairs = _by_order(entries, slots) if strict else _by_order_with_gaps(every, slots)
    used, filled = {entry.original for entry, _ in pairs}, {slot.place for _, slot in pairs}
    unexpected = [entry for entry in entries if entry.original not in used]
    missing = [slot for slot in slots if slot.place not in filled]
    problems = [
        f"transpose names {prefix!r}, which is not in the module"
        for prefix in transpose or {}
        if not any(_longest_prefix(slot.key, {prefix: True}) is not None for slot in slots)
    ]
    if strict:
        problems += [f"only in Paddle: {entry}" for entry in unexpected]
        problems += [f"only in torch: {_describe(slot)}" for slot in missing]
    copies = _plan_copies(pairs, slots, transpose or {}, match, problems)
    if problems:
        lines = listing(problems, "\n  ")
        raise ValueError(f"load_state_dict: matching by {match} failed:\n  {lines}")
    for slot, value in copies:
        slot.view(slot.tensor).copy_(value)
    return IncompatibleKeys(
        list(dict.fromkeys(slot.key for slot in missing)), [entry.original for entry in unexpected]
    )


def _slots(module: nn.Module) -> list[Slot]:
    if not isinstance(module, nn.Module):
        raise TypeError(
            f"load_state_dict: module must be a torch.nn.Module, but it is {type(module)}"
        )
    if any(isinstance(m, torch.jit.ScriptModule) and m.state_dict() for m in module.modules()):
        raise TypeError(
            "load_state_dict: TorchScript hides the layers' types, which decide what is "
            "transposed; load before scripting"
        )
    slots = slots_of(module)
    transposed = {slot.layer for slot in slots if slot.view is Tensor.t}
    for path, layer in module.named_modules():
        if isinstance(layer, nn.Linear) and layer not in transposed:
            raise ValueError(
                f"load_state_dict: the weight of {path or 'this Linear'} is reparametrised, so its "
                "parts have no layout in common with Paddle's. Load a plain weight, and "
                "reparametrise afterwards"
            )
    for slot in slots:
        if nn.parameter.is_lazy(slot.tensor) or slot.tensor.is_meta:
            raise ValueError(
                f"load_state_dict: {slot.key} has no memory yet; run a lazy module once, and "
                "call to_empty on one that is on the meta device"
            )
    return slots


def _read(source: object) -> list[Entry]:
    owners = {}
    if isinstance(source, (str, os.PathLike)) or hasattr(source, "read"):
        source = load(source)  # type: ignore[arg-type]
    elif "paddle" in sys.modules and isinstance(source, sys.modules["paddle"].nn.Layer):
        owners = dict(source.named_sublayers(include_self=True, remove_duplicate=False))
        source = source.state_dict()
    if not isinstance(source, Mapping):
        raise TypeError(
            "load_state_dict: source must be a Paddle layer, or a state dict or its file, but it "
            f"is {type(source)}"
        )
    has_parameters = any(isinstance(value, nn.Parameter) for value in source.values())
    if has_parameters or hasattr(source, _torch_private.STATE_DICT_MARK):
        raise ValueError(
            "load_state_dict: source is a torch model's, so its matrices are not in Paddle's "
            "layouts; use the module's own load_state_dict"
        )
    state = {name: _without_name(value) for name, value in source.items()}
    if others := [n for n, value in state.items() if not (isinstance(n, str) and is_tensor(value))]:
        names = listing([repr(n[:100]) if isinstance(n, str) else "..." for n in others])
        raise ValueError(
            f"load_state_dict: source must hold only named tensors, but [{names}] are not. If it "
            "is a whole checkpoint, pass the model's part: load(file)[key]"
        )
    may_be_torchs = all(
        isinstance(value, Tensor) and not hasattr(value, PADDLE_MARK) for value in state.values()
    )
    return [
        Entry(name, name, as_torch(value), owners.get(name.rpartition(".")[0]), may_be_torchs)
        for name, value in state.items()
    ]


def _without_name(value: object) -> object:
    """A checkpoint that went through plain pickle holds each tensor with its name inside Paddle."""
    match value:
        case (str(), tensor):
            return tensor
    return value


def _renamed(entries: list[Entry], rename: _Rename | None) -> list[Entry]:
    """An entry that is to be left out gets an empty name."""
    names = [
        (rename(entry.name) if callable(rename) else _reprefix(entry.name, rename or {})) or ""
        for entry in entries
    ]
    aliases, dropped = rnn_aliases(names), rnn_aliases(entry.name for entry in entries)
    return [
        entry._replace(name=name)
        for entry, name in zip(entries, names, strict=True)
        if name not in aliases and (name or entry.name not in dropped)
    ]


def _longest_prefix(name: str, prefixes: Mapping[str, _T]) -> str | None:
    """Whole components count, so that ``layers.1`` leaves ``layers.10`` alone."""
    fitting = (
        p for p in prefixes if not p.rstrip(".") or f"{name}.".startswith(f"{p.rstrip('.')}.")
    )
    return max(fitting, key=len, default=None)


def _reprefix(name: str, prefixes: Mapping[str, str | None]) -> str | None:
    if (old := _longest_prefix(name, prefixes)) is None:
        return name
    new, rest = prefixes[old], name.removeprefix(old.rstrip(".")).lstrip(".")
    return None if new is None else f"{new.rstrip('.')}.{rest}".strip(".")


def _by_name(entries: list[Entry], slots: list[Slot]) -> _Pairs:
    """A renamed entry may use torch's spelling for its layer, its tensor, or both."""
    named = {}
    for slot in slots:
        depth = slot.key.count(".")
        layer, leaf = slot.key.split(".")[:depth], slot.name.split(".")[depth:]
        named[slot.key] = named[".".join(layer + leaf)] = slot
    named |= {slot.name: slot for slot in slots}
    return [(entry, named[entry.name]) for entry in entries if entry.name in named]


def _by_order(entries: list[Entry], slots: list[Slot]) -> _Pairs:
    if any(re.fullmatch(r"(.*\.)?(param|buffer)_\d+", entry.original) for entry in entries):
        raise ValueError(
            "load_state_dict: names such as param_0 come from paddle.jit.load, and their order is "
            "not that of the definition. Load the inference model with torch_paddle.jit.load"
        )
    if _are_sorted_internal_names([entry.original for entry in entries]):
        raise ValueError(
            "load_state_dict: names such as conv2d_0.w_0 are sorted, as in a .pdiparams without an "
            ".info file, so their order is not that of the definition. Match by name with rename, "
            "or load the model with torch_paddle.jit.load"
        )
    if len(entries) < len(slots):  # Paddle may hold a tied weight only once.
        slots = without_ties(slots)
    return list(zip(entries, slots, strict=False))


def _are_sorted_internal_names(names: list[str]) -> bool:
    """Up to ten tensors of one kind, such as linear_0.w_0, are in order even when sorted."""
    kinds = {re.sub(r"_\d\.", ".", name) for name in names}
    is_internal = any(re.search(r"\.[wb]_\d+$|_weights$", name) for name in names)
    return is_internal and len(kinds) > 1 and names == sorted(names)


def _by_order_with_gaps(every: list[Entry], slots: list[Slot]) -> _Pairs:
    """An entry that is left out may keep its place, but the counts must show where gaps are."""
    for entries in ([entry for entry in every if entry.name], every):
        if len(entries) in (len(slots), len(without_ties(slots))):
            return [pair for pair in _by_order(entries, slots) if pair[0].name]
    raise ValueError(
        f"load_state_dict: matching by order cannot tell which tensors to pass over, since Paddle "
        f"has {len(every)} and the module {len(slots)}; match by name, or load the part they share"
    )


def _plan_copies(
    pairs: _Pairs, slots: list[Slot], transpose: Mapping[str, bool], match: str, problems: list[str]
) -> list[tuple[Slot, Tensor]]:
    firsts: dict[tuple[int, int], tuple[Entry, Slot]] = {}
    copies = []
    # A matrix that is not square fits only in Paddle's layout, and so vouches for the others.
    if any(slot.is_transposed and len(set(entry.value.shape)) > 1 for entry, slot in pairs):
        pairs = [(entry._replace(may_be_torchs=False), slot) for entry, slot in pairs]
    # Of tied weights, one that is not transposed comes first: Paddle may store the rest like it.
    for entry, slot in sorted(pairs, key=lambda pair: pair[1].view is Tensor.t):
        first, first_slot = firsts.setdefault(slot.place, (entry, slot))
        if first is not entry:
            if not _agree(first.value, entry.value):
                problems.append(
                    f"different values: Paddle's {first} and {entry} both for {first_slot.key}"
                )
            continue
        try:
            prefix = _longest_prefix(slot.key, transpose)
            value = convert(entry, slot, None if prefix is None else transpose[prefix])
            roles = {name.rpartition(".")[2] for name in (entry.name, slot.name)}
            if match == "order" and len(roles & _ROLES) == 2:
                raise MisfitError("another role")
            copies.append((slot, _with_zero_padding(value, padding_row(entry, slot), slot, slots)))
        except MisfitError as error:
            line = f"{error.problem}: Paddle's {entry} for {_describe(slot)}"
            problems.append(f"{line}. {error.remedy}" if error.remedy else line)
    return copies


def _with_zero_padding(value: Tensor, row: int | None, slot: Slot, slots: list[Slot]) -> Tensor:
    if row is None or not value[row].any():
        return value
    if any(s.tensor is slot.tensor and not isinstance(s.layer, nn.Embedding) for s in slots):
        raise MisfitError(
            "a padding row that is not zero, in a tied table",
            "Paddle's Embedding gives zeros for it while the other layer uses it. Build the "
            "Embedding without padding_idx, mask its output, and pass the state dict",
        )
    value = value.clone()
    value[row] = 0
    return value


def _agree(a: Tensor, b: Tensor) -> bool:
    """Two entries for one tensor must agree, though one may be a Linear's and so transposed."""
    return torch.equal(a, b) or (a.dim() == 2 and torch.equal(a.t(), b))


def _describe(slot: Slot) -> str:
    wanted = f"{slot.name} {list(slot.view(slot.tensor).shape)}"
    is_as_stored = slot.name == slot.key and slot.view(slot.tensor).shape == slot.tensor.shape
    return wanted if is_as_stored else f"{slot.key} {list(slot.tensor.shape)}, which takes {wanted}"
