"""Generation with our sampler. It needs the extra ``torch_paddle[transformers]``."""

import inspect
import warnings
from types import FrameType
from typing import Any, Literal

import torch

from torch_paddle._generation.hooks import patch_methods
from torch_paddle._generation.options import Options, transformers_version
from torch_paddle._generation.processor import SamplingProcessor
from torch_paddle._generation.records import Kept, Logprobs, TrueScores
from torch_paddle._ops.keys import Words, as_words
from torch_paddle._ops.logits import sample

__all__ = ["generate"]

# A model that replaces one of these may read or change the scores after our processor.
_LOOP = ["generate", "_sample", "_get_logits_processor"]
# Packages that only pass a call of generate on.
_GO_BETWEENS = ("torch", "torch_paddle", "peft")
# Packages whose pipelines and trainers call it, and expect nothing but its own result.
_FRAMEWORKS = ("transformers", "trl")


def generate(
    model: Any,  # noqa: ANN401
    *args: Any,  # noqa: ANN401
    seeds: Words | None = None,
    logprobs: Literal["raw", "processed"] | None = None,
    return_kept: bool = False,
    **kwargs: Any,  # noqa: ANN401
) -> Any:  # noqa: ANN401
    """``model.generate(*args, **kwargs)``, with the tokens drawn by :func:`torch_paddle.sample`.

    The call's arguments, its ``generation_config`` and the model's count as in transformers. An
    option or a model that cannot be served raises ``NotImplementedError`` before any work.
    ``model.generate = functools.partial(generate, model)`` puts it under pipelines and trainers.

    Args:
        model: A transformers model that generates, or a wrapper of one, such as PEFT's.
        seeds: One integer for each request, or one for the call. A token is drawn with
            ``key(seed, n)``, where n counts the request's tokens so far, its prompt included. Rows
            that share a seed are independent. Passing seeds turns ``do_sample`` on where nothing
            sets it. Without them, one is drawn from torch's default generator.
        logprobs: Also return each new token's log-probability: ``"raw"`` under the model's logits,
            or ``"processed"`` after every processor, the temperature and the filters. No step's
            logits are kept for this.
        return_kept: Also return the tokens that each new one was drawn from, as
            :func:`torch_paddle.kept_mask` gives them. With that mask and the same temperature,
            :func:`torch_paddle.log_prob` gives the processed log-probabilities again.

    Returns:
        What ``model.generate`` returns, or a tuple of that and what else was asked for, as in
        ``(result, logprobs, kept)``. Their shapes are ``[rows, new tokens]`` and
        ``[rows, new tokens, words]``. After a row's end only the padding token is kept, and its
        log-probability is 0.
    """
    import transformers

    if transformers_version() < (5, 0):
        raise ImportError(
            f"generate: it needs transformers 5 or later, but {transformers.__version__} is "
            "installed; run pip install --upgrade transformers"
        )
    mixin = transformers.GenerationMixin
    if logprobs not in (None, "raw", "processed"):
        raise ValueError(f"generate: logprobs must be 'raw', 'processed' or None, not {logprobs!r}")
    frame = inspect.currentframe()
    if frame and frame.f_back and frame.f_back.f_code is inspect.unwrap(mixin.generate).__code__:
        raise NotImplementedError(
            "generate: as custom_generate it would apply every setting a second time; set "
            "model.generate = functools.partial(generate, model) instead"
        )
    # A call that has our processor comes from within our own, for an assistant's draft.
    is_draft = _has_processor(kwargs)
    has_records = logprobs is not None or return_kept
    if has_records and not is_draft and _calling_package(frame) in _FRAMEWORKS:
        raise NotImplementedError(
            "generate: a pipeline or a trainer cannot take the tuple that logprobs= or "
            "return_kept= returns; call generate yourself, or score the text with "
            "torch_paddle.log_prob"
        )
    inner = next((each for each in model.modules() if isinstance(each, mixin)), model)
    outer = next((each for each in model.modules() if hasattr(type(each), "generate")), inner)
    records: list[list[torch.Tensor]] = []

    def draw(_method: object, *args: object, **kwargs: object) -> object:
        result, record = _generate(inner, args, kwargs, seeds, logprobs, return_kept)
        records.append(record)
        return result

    # A wrapper may change the arguments and the model's settings, so they are read after it.
    # Methods are taken from the classes, because a model's own attribute may lead back here.
    if outer is inner:
        result = draw(None, *args, **kwargs)
    else:
        with patch_methods(inner, {"generate": draw}):
            result = type(outer).generate(outer, *args, **kwargs)
    if not records or (has_records and len(records) > 1):
        raise NotImplementedError(
            f"generate: {type(outer).__name__} called the generate of its {type(inner).__name__} "
            f"{len(records)} times, and not once; pass that model instead"
        )
    return (result, *records[0]) if records[0] else result


def _calling_package(frame: FrameType | None) -> str | None:
    while frame is not None:
        package: str = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _GO_BETWEENS:
            return package
        frame = frame.f_back
    return None


def _has_processor(kwargs: dict[str, Any]) -> bool:
    return any(isinstance(each, SamplingProcessor) for each in kwargs.get("logits_processor") or [])


def _generate(
    model: Any,  # noqa: ANN401
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    seeds: Words | None,
    logprobs: str | None,
    return_kept: bool,
) -> tuple[Any, list[torch.Tensor]]:
    """The result of a model that is no wrapper, and the records that are asked for."""
    from transformers import GenerationMixin

    original = type(model).generate
    if _has_processor(kwargs):
        return original(model, *args, **kwargs), []
    names = list(inspect.signature(GenerationMixin.generate).parameters)[1:]
    options = Options(model, dict(**dict(zip(names, args, strict=False)), **kwargs))
    if options.is_speculative():
        options.refuse_what_drafts_change()
    do_sample = options.get("do_sample")
    is_sampling = bool(seeds is not None if do_sample is None else do_sample)
    if not is_sampling and seeds is not None:
        warnings.warn("generate: do_sample is False, so the seeds do nothing", stacklevel=4)
    if not is_sampling and logprobs is None and not return_kept:
        return original(model, *args, **kwargs), []

    _refuse_own_loop(model)
    options.refuse_the_unsupported()
    if is_sampling and seeds is not None:
        options.refuse_what_seeds_cannot_fix()
    processor = _make_processor(options, seeds, is_sampling)
    processor.logprobs = None if logprobs is None else Logprobs(logprobs)
    processor.kept = Kept() if return_kept else None
    kwargs = _with_processor(options, processor)
    first = [kwargs.pop("inputs")] if args else []
    with patch_methods(model, processor.changes()):
        result = original(model, *first, **kwargs)
    text = getattr(result, "sequences", result)
    processor.bad_rows.check(text.shape[1])
    return result, [each.of_text(text) for each in (processor.logprobs, processor.kept) if each]


def _with_processor(options: Options, processor: SamplingProcessor) -> dict[str, Any]:
    from transformers import LogitsProcessorList, StoppingCriteriaList

    kwargs = options.for_greedy_decoding()
    processors = options.get("logits_processor") or []
    kwargs["logits_processor"] = LogitsProcessorList([*processors, processor])
    if processor.true_scores:
        criteria = options.get("stopping_criteria") or []
        kwargs["stopping_criteria"] = StoppingCriteriaList([processor.true_scores, *criteria])
    return kwargs


def _refuse_own_loop(model: Any) -> None:  # noqa: ANN401
    from transformers import GenerationMixin

    kind = type(model)
    # from_pretrained binds a repository's custom loop in this way.
    is_custom = "model" in getattr(inspect.unwrap(model.generate), "keywords", {})
    if is_custom or any(
        getattr(kind, n, None) is not getattr(GenerationMixin, n, None) for n in _LOOP
    ):
        raise NotImplementedError(
            f"generate: {kind.__name__} has a generate of its own, which may read or change the "
            "scores after the token is drawn; use the model's generate"
        )


def _make_processor(options: Options, seeds: Words | None, is_sampling: bool) -> SamplingProcessor:
    settings = options.settings() if is_sampling else {"temperature": 0.0}
    prompt = options.prompt()
    # A bad setting raises here, and not after the prompt has been computed.
    sample(
        torch.zeros(1, device="cpu"),
        **settings,
        key=torch.zeros(2, dtype=torch.int64, device="cpu"),
    )
    # A draft and its target share their noise only if there is a seed.
    if seeds is None:
        seeds = torch.randint(2**62, (), device="cpu") if is_sampling else 0
    processor = SamplingProcessor(
        settings,
        torch.as_tensor(as_words("generate", "seeds", seeds)),
        options.get("num_return_sequences") or 1,
        options.step_offsets,
        options.is_speculative(),
    )
    if options.get("output_scores") and options.get("return_dict_in_generate"):
        renormalizes = bool(options.get("renormalize_logits"))
        processor.true_scores = TrueScores(settings, is_sampling, renormalizes)
    if prompt is not None:
        processor.check_seeds(len(prompt))
    return processor
