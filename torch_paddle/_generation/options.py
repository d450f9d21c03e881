"""Reads a call's generation options as transformers does, and refuses those we cannot honour."""

import copy
import functools
import math
from typing import Any

import torch
from torch import Tensor

# Each setting's value when nothing sets it, and when it is set to None.
_SETTINGS = {"temperature": (1.0, 1.0), "top_k": (50, 0), "top_p": (1.0, 1.0), "min_p": (0.0, 0.0)}

_OTHER_FILTER = "our sampler has only temperature, top_k, top_p and min_p"
_OTHER_LOOP = "it selects tokens in another way than one draw for each step"
# The reason, and the values besides None with which an option does nothing.
_REFUSED: dict[str, tuple[str, tuple[object, ...]]] = {
    "num_beams": ("beams need every token's score", (1,)),
    "watermarking_config": ("a watermark would come after the token is drawn", ()),
    "top_h": (_OTHER_FILTER, ()),
    "typical_p": (_OTHER_FILTER, (1,)),
    "epsilon_cutoff": (_OTHER_FILTER, (0,)),
    "eta_cutoff": (_OTHER_FILTER, (0,)),
    "penalty_alpha": (_OTHER_LOOP, (0,)),
    "dola_layers": (_OTHER_LOOP, ()),
    "constraints": (_OTHER_LOOP, ()),
    "force_words_ids": (_OTHER_LOOP, ()),
    "custom_generate": (_OTHER_LOOP, ()),
    "assistant_ensemble_weight": (_OTHER_LOOP, ()),
    "assistant_tokenizer": ("the two models would count steps differently", ()),
}
_SPECULATIVE = ["assistant_model", "assistant_early_exit", "prompt_lookup_num_tokens", "use_mtp"]
_KEEPS_STATE = "it would keep the tokens of rejected drafts"
_STOPS_LATE = "transformers would look for them only at the end of each draft"
# What a draft would change: by the option's name, and by the class of a processor or a criterion.
_REFUSED_WITH_DRAFTS: dict[str, tuple[str, tuple[object, ...]]] = {
    "guidance_scale": (_KEEPS_STATE, (1,)),
    "stop_strings": (_STOPS_LATE, ()),
}
_CLASSES_REFUSED_WITH_DRAFTS = {
    "UnbatchedClassifierFreeGuidanceLogitsProcessor": _KEEPS_STATE,
    "SynthIDTextWatermarkLogitsProcessor": _KEEPS_STATE,
    "StopStringCriteria": _STOPS_LATE,
}
# transformers takes padding for tokens in these. Each has the value with which it does nothing.
_READ_THE_INPUT = {"encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1}
_READ_THE_TEXT = {"min_length": 0, "no_repeat_ngram_size": 0}


def transformers_version() -> tuple[int, ...]:
    import transformers

    return tuple(map(int, transformers.__version__.split(".")[:2]))


class Options:
    """The call's arguments count first, then its config, and then the model's."""

    def __init__(self, model: Any, kwargs: dict[str, Any]) -> None:  # noqa: ANN401
        self._model, self._kwargs = model, kwargs

    def get(self, name: str, default: object = None) -> Any:  # noqa: ANN401
        configs = self._kwargs.get("generation_config"), self._model.generation_config
        stored = (getattr(config, name, None) for config in configs)
        return self._kwargs.get(name, next((v for v in stored if v is not None), default))

    def settings(self) -> dict[str, Any]:
        """The arguments for `sample`."""
        settings = {
            name: off if (value := self.get(name, default)) is None else value
            for name, (default, off) in _SETTINGS.items()
        }
        for name, value in settings.items():
            shape = (
                [len(value)] if isinstance(value, (list, tuple)) else getattr(value, "shape", [])
            )
            if math.prod(shape) != 1:
                raise ValueError(
                    f"generate: {name} must be one number for the whole call, as in transformers; "
                    "make a call for each value, or use torch_paddle.sample in a loop of your own, "
                    "which takes one for each row"
                )
        return settings

    def is_speculative(self) -> bool:
        return any(self.get(name) not in (None, False) for name in _SPECULATIVE)

    def _refuse(self, refused: dict[str, tuple[str, tuple[object, ...]]], case: str = "") -> None:
        for name, (reason, harmless) in refused.items():
            if (value := self.get(name)) is not None and value not in harmless:
                raise NotImplementedError(
                    f"generate: cannot honour {name}={value!r:.80}{case}: {reason}"
                )

    def refuse_what_drafts_change(self) -> None:
        case = " with an assistant or other drafts"
        self._refuse(_REFUSED_WITH_DRAFTS, case)
        for each in [*(self.get("logits_processor") or []), *(self.get("stopping_criteria") or [])]:
            for kind in type(each).__mro__:
                if reason := _CLASSES_REFUSED_WITH_DRAFTS.get(kind.__name__):
                    raise NotImplementedError(
                        f"generate: cannot honour a {kind.__name__}{case}: {reason}"
                    )

    def refuse_the_unsupported(self) -> None:
        self._refuse(_REFUSED)
        if self.get("cache_implementation") == "paged":
            raise NotImplementedError(
                "generate: cannot honour cache_implementation='paged': it calls no logits processor"
            )

    def prompt(self) -> Tensor | None:
        names = ["inputs", "input_ids", self._model.main_input_name, "inputs_embeds"]
        given = (self._kwargs.get(name) for name in names)
        return next((each for each in given if each is not None and each.numel()), None)

    def input_mask(self) -> Tensor | None:
        """The prompt's real positions, as they were given or as transformers infers them."""
        mask, prompt = self._kwargs.get("attention_mask"), self.prompt()
        if mask is not None or prompt is None:
            return None if mask is None else mask != 0
        pad, ends = self.get("pad_token_id"), self.get("eos_token_id")
        is_told_apart = pad is not None and (ends is None or pad not in torch.as_tensor(ends))
        if is_told_apart and prompt.dim() == 2 and not prompt.is_floating_point():
            return prompt != pad  # type: ignore[no-any-return]
        return prompt.new_ones(prompt.shape[:2], dtype=torch.bool)

    def text_mask(self) -> Tensor | None:
        """The real positions of the text that is continued."""
        if not self._model.config.is_encoder_decoder:
            return self.input_mask()
        mask = self._kwargs.get("decoder_attention_mask")
        return None if mask is None else mask != 0

    def step_offsets(self, length: int) -> Tensor | None:
        """Each request's real tokens, less `length`, which is that of the first `input_ids`."""
        if (mask := self.text_mask()) is None:
            return None
        # transformers may put a start token before a decoder's prompt, which the mask then lacks.
        return mask.sum(-1) - (mask.shape[1] if self._model.config.is_encoder_decoder else length)

    def refuse_what_seeds_cannot_fix(self) -> None:
        if self.get("token_healing") and self._model.generation_config.do_sample:
            raise NotImplementedError(
                "generate: cannot honour token_healing with seeds: transformers would draw the "
                "healed token without them; unset do_sample in the model's generation_config"
            )
        reads_text = dict(_READ_THE_TEXT)
        text = self.text_mask()
        is_left_padded = text is None or bool((text[:, 1:] >= text[:, :-1]).all())
        if transformers_version() < (5, 27) or not is_left_padded:
            reads_text["repetition_penalty"] = 1
        if self.get("max_new_tokens") is None and self.get("forced_eos_token_id") is not None:
            reads_text["max_length"] = 0
        for mask, readers in [(self.input_mask(), _READ_THE_INPUT), (text, reads_text)]:
            for name, off in readers.items():
                if self.get(name) not in (None, off) and mask is not None and not mask.all():
                    raise NotImplementedError(
                        f"generate: cannot honour {name} with seeds and padded prompts: "
                        "transformers counts the padding, so a request's tokens would depend on "
                        "its neighbours"
                    )

    def for_greedy_decoding(self) -> dict[str, Any]:
        """The arguments with which transformers takes the token that our processor puts first."""
        from transformers import GenerationConfig

        config = copy.deepcopy(self._kwargs.get("generation_config") or GenerationConfig())  # type: ignore[no-untyped-call]
        config.__class__ = _validated_as_sampling(type(config))  # type: ignore[arg-type]
        kwargs = {}
        # transformers deprecates options beside a config, but only there does None switch one off.
        for name, value in self._kwargs.items():
            if name in vars(config) and (value is not None or name in [*_SETTINGS, "do_sample"]):
                setattr(config, name, value)
            else:
                kwargs[name] = value
        config.do_sample = False
        return kwargs | {"generation_config": config}


@functools.cache
def _validated_as_sampling(base: Any) -> type:  # noqa: ANN401
    """Greedy decoding would refuse num_return_sequences, and warn of each setting."""

    def validate(self: Any, *args: object, **kwargs: object) -> None:  # noqa: ANN401
        sampling = copy.copy(self)
        sampling.do_sample = True
        base.validate(sampling, *args, **kwargs)

    return type(base.__name__, (base,), {"validate": validate})
