"""`sample` and `transformers.generate` with a real language model."""

import copy
import functools
import weakref

import pytest
import torch
from support import require
from support.goodness_of_fit import fits
from support.logits import unpack

import torch_paddle as tp
from torch_paddle.transformers import generate

transformers = require("transformers")
pytestmark = pytest.mark.download

MODEL = "distilbert/distilgpt2"
PROMPTS = ["The river rose because of the rain, and the river", "To bake", "In the year 2100,"]
SHORT = {"max_new_tokens": 6, "pad_token_id": 50256}


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()


@pytest.fixture(scope="module")
def encode():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    return lambda prompts: tokenizer(prompts, return_tensors="pt", padding=True)


@pytest.mark.parametrize(
    "settings", [(1.0, 50, 1.0, 0.0), (0.8, 0, 0.9, 0.0), (1.2, 40, 0.8, 0.0), (1.5, 0, 0.95, 0.02)]
)
def test_keeps_what_transformers_keeps(settings, model, encode):
    with torch.no_grad():
        x = model(**encode(PROMPTS[:1])).logits[0]
    temperature, top_k, top_p, min_p = settings
    warped = transformers.LogitsProcessorList(
        [
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(top_k or x.shape[1]),
            transformers.TopPLogitsWarper(top_p),
            transformers.MinPLogitsWarper(min_p),
        ]
    )(None, x.double())
    # transformers splits the ties at top-p's edge, which we keep together.
    edge = x.masked_fill(warped.isinf(), torch.inf).amin(-1, keepdim=True)
    kept = x.masked_fill(x < edge, -torch.inf)
    for step in range(20):
        keys = tp.key(range(len(x)), step)
        tokens, logprobs = tp.sample(x, *settings, key=keys, logprobs="processed")
        assert torch.equal(tokens, tp.sample(kept, temperature, key=keys))
        expected = (kept.double() / temperature).log_softmax(-1).gather(1, tokens[:, None])
        torch.testing.assert_close(logprobs.double(), expected[:, 0], atol=1e-5, rtol=0)


def test_a_request_depends_on_its_seed_alone(model, encode):
    options = {"do_sample": True, "top_p": 0.9, "repetition_penalty": 1.2, **SHORT}
    together = generate(model, **encode(PROMPTS), seeds=[7, 8, 9], **options)[:, -6:]
    for prompt, seed, tokens in zip(PROMPTS, [7, 8, 9], together, strict=True):
        assert torch.equal(
            generate(model, **encode([prompt]), seeds=seed, **options)[0, -6:], tokens
        )
    assert not torch.equal(generate(model, **encode(PROMPTS), seeds=1, **options)[:, -6:], together)


@pytest.mark.parametrize(
    ("of_model", "config", "options", "settings"),
    [
        ({}, None, {}, (1.0, 50)),
        ({"do_sample": True, "temperature": 3.0, "top_k": 9}, None, {"top_k": None}, (3.0, 0)),
        ({"min_p": 0.3, "top_k": 9}, {"do_sample": True, "top_k": 90}, {}, (1.0, 90, 1.0, 0.3)),
        ({}, {"do_sample": True, "top_p": 0.3}, {"temperature": 2.0}, (2.0, 50, 0.3)),
        ({"do_sample": True}, None, {"do_sample": False}, (0.0,)),
    ],
)
@pytest.mark.filterwarnings("ignore:generate. do_sample is False")
def test_honours_each_config(of_model, config, options, settings, model, encode, monkeypatch):
    for name, value in of_model.items():
        monkeypatch.setattr(model.generation_config, name, value)
    batch, wanted = (
        encode(PROMPTS),
        {"output_logits": True, "return_dict_in_generate": True, **SHORT},
    )
    config = config and transformers.GenerationConfig(**config, **wanted)
    options = options | {"attention_mask": batch.attention_mask} | ({} if config else wanted)
    output = generate(model, batch.input_ids, config, seeds=range(3), **options)
    for step, logits in enumerate(output.logits):
        expected = tp.sample(
            logits, *settings, key=tp.key(range(3), batch.attention_mask.sum(1) + step)
        )
        assert torch.equal(output.sequences[:, step - 6], expected)
    assert config is None or config.do_sample


def test_runs_after_the_callers_processors_and_streams(model, encode):
    class Streamer(list):
        put = list.append

        def end(self):
            self.pop(0)

    def only_even(_, scores):
        return scores.index_fill(1, torch.arange(1, scores.shape[1], 2), -torch.inf)

    streamer = Streamer()
    options = {"logits_processor": [only_even], "streamer": streamer, "do_sample": True, **SHORT}
    tokens = generate(model, **encode(PROMPTS[:1]), **options)[0, -6:]
    assert (tokens % 2 == 0).all()
    assert torch.equal(torch.cat(streamer), tokens)
    assert options["logits_processor"] == [only_even]


def test_speculation_changes_no_token(model, encode):
    options = {**encode(PROMPTS[:1]), "seeds": 4, "temperature": 0.7, **SHORT}
    expected = generate(model, **options)
    assert torch.equal(generate(model, prompt_lookup_num_tokens=3, **options), expected)
    assert torch.equal(generate(model, assistant_model=model, **options), expected)


@pytest.mark.parametrize(
    "option",
    [
        {"num_beams": 2},
        {"typical_p": 0.5},
        {"eta_cutoff": 0.1},
        {"watermarking_config": {"bias": 2.0}},
        {"cache_implementation": "paged"},
    ],
    ids=str,
)
def test_refuses_what_it_cannot_honour(option, model, encode, monkeypatch):
    [(name, value)] = option.items()
    with pytest.raises(NotImplementedError, match=name):
        generate(model, **encode(PROMPTS), do_sample=True, **option)
    monkeypatch.setattr(model.generation_config, name, value)
    with pytest.raises(NotImplementedError, match=name):
        generate(model, **encode(PROMPTS), seeds=1)


def test_needs_a_seed_for_each_request(model, encode):
    with pytest.raises(ValueError, match="there are 3 requests"):
        generate(model, **encode(PROMPTS), seeds=[1, 2], **SHORT)


@pytest.mark.parametrize(
    "name",
    [
        "min_length",
        "no_repeat_ngram_size",
        "encoder_no_repeat_ngram_size",
        "encoder_repetition_penalty",
    ],
)
def test_refuses_options_that_count_the_padding(name, model, encode):
    batch, option = encode(PROMPTS), {name: 2.0 if "penalty" in name else 2}
    padded = batch.input_ids.masked_fill(batch.attention_mask == 0, 1)
    for inputs in [batch | SHORT, {"inputs": padded, "pad_token_id": 1}]:
        with pytest.raises(NotImplementedError, match=f"{name} with seeds and padded"):
            generate(model, **inputs, seeds=1, **option)
    assert generate(model, **encode(PROMPTS[1:2]), seeds=1, **option, **SHORT).shape == (1, 8)


def test_a_mask_that_is_inferred_counts_as_a_given_one(model, encode):
    batch = encode(PROMPTS)
    padded = batch.input_ids.masked_fill(batch.attention_mask == 0, 1)
    inferred = generate(model, padded, seeds=[1, 2, 3], max_new_tokens=3, pad_token_id=1)
    given = generate(model, **batch, seeds=[1, 2, 3], max_new_tokens=3)
    assert torch.equal(inferred[:, -3:], given[:, -3:])


def test_continuing_equals_one_long_call(model, encode):
    text = encode(PROMPTS[1:2]).input_ids
    expected = generate(model, text, seeds=3, **SHORT)
    embedded = generate(model, inputs_embeds=model.get_input_embeddings()(text), seeds=3, **SHORT)
    for _ in range(6):
        text = generate(model, text, seeds=3, **SHORT | {"max_new_tokens": 1})
    assert torch.equal(text, expected)
    assert torch.equal(embedded, expected[:, -6:])


@pytest.mark.parametrize("seeds", [5, None])
def test_rows_that_share_a_seed_are_independent(seeds, model, encode):
    prompt, options = encode(PROMPTS[1:2]), {"do_sample": True, "top_k": 5, "max_new_tokens": 1}
    with torch.no_grad():
        logits, tokens = model(**prompt).logits[0, -1].topk(5)
    drawn = generate(model, prompt.input_ids.expand(300, -1), seeds=seeds, **options)[:, -1]
    assert fits((drawn[:, None] == tokens).int().argmax(1), logits.softmax(0))


def test_several_sequences_for_each_request(model, encode):
    options = {"num_return_sequences": 3, **SHORT}
    texts = generate(model, **encode(PROMPTS[1:]), seeds=[4, 5], **options)[:, -6:]
    assert len(texts.unique(dim=0)) == 6
    assert torch.equal(
        texts[:3], generate(model, **encode(PROMPTS[1:2]), seeds=4, **options)[:, -6:]
    )
    assert torch.equal(texts[3], generate(model, **encode(PROMPTS[2:]), seeds=5, **SHORT)[0, -6:])


def count_passes(call, model):
    passes = []
    with model.register_forward_hook(lambda *_: passes.append(1)):
        call()
    return len(passes)


def test_speculation_takes_as_few_passes_as_in_transformers(model, encode):
    options = {**encode(["one two three four " * 6]), "do_sample": True, "temperature": 0.2}
    options |= {"max_new_tokens": 30, "prompt_lookup_num_tokens": 10}
    ours, theirs = (
        count_passes(functools.partial(f, **options), model)
        for f in (functools.partial(generate, model), model.generate)
    )
    assert ours <= 1.25 * theirs < 15


def test_an_assistant_sees_the_true_probability(model, encode):
    options = {**encode(PROMPTS[2:]), "seeds": 1, "top_k": 0, **SHORT}
    drafts = []
    assistant = copy.copy(model)
    assistant.generate = lambda **kwargs: drafts.append(model.generate(**kwargs)) or drafts[-1]
    generate(model, assistant_model=assistant, **options)
    with torch.no_grad():
        expected = model(options["input_ids"]).logits[0, -1].softmax(-1)
    token = drafts[0].sequences[0, options["input_ids"].shape[1]]
    assert drafts[0].scores[0][0].softmax(-1)[token].item() == pytest.approx(
        expected[token].item(), rel=1e-3
    )


def test_it_can_replace_the_models_own(model, encode, monkeypatch):
    batch = encode(PROMPTS[1:2])
    expected = generate(model, **batch, seeds=2, temperature=0.7, **SHORT)[0]
    monkeypatch.setitem(vars(model), "generate", functools.partial(generate, model))
    pipeline = transformers.pipeline("text-generation", model, tokenizer=MODEL)
    [result] = pipeline(PROMPTS[1], seeds=2, temperature=0.7, return_tensors=True, **SHORT)
    assert result["generated_token_ids"] == expected.tolist()
    options = {**batch, "seeds": 2, "temperature": 0.7, **SHORT}
    assert torch.equal(model.generate(assistant_model=model, **options)[0], expected)
    assert torch.equal(generate(torch.compile(model), **options)[0], expected)
    with pytest.raises(NotImplementedError, match="as custom_generate"):
        type(model).generate(model, **batch, custom_generate=generate, do_sample=True)


def test_a_model_with_its_own_loop_is_refused_before_any_work():
    with torch.device("meta"):
        whisper = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig())
    with pytest.raises(NotImplementedError, match="has a generate of its own"):
        generate(whisper, torch.zeros(1, 80, 3000), seeds=1, temperature=(0.2, 0.4))


def test_an_encoder_decoder_request_depends_on_its_seed_alone():
    sizes = {"vocab_size": 50, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(**sizes, decoder_start_token_id=0)
    model, tokens = (
        transformers.T5ForConditionalGeneration(config).eval(),
        torch.randint(2, 50, (2, 5)),
    )
    mask = torch.tensor([[1] * 5, [1, 1, 1, 0, 0]])
    options = {"min_new_tokens": 6, "max_new_tokens": 6, "temperature": 9.0}
    together = generate(model, tokens * mask, attention_mask=mask, seeds=[1, 2], **options)
    assert torch.equal(together[1], generate(model, tokens[1:, :3], seeds=2, **options)[0])
    options |= {"decoder_input_ids": tokens[:, :3], "seeds": [1, 2]}
    with_mask = generate(model, tokens, decoder_attention_mask=torch.ones(2, 3).long(), **options)
    assert torch.equal(with_mask, generate(model, tokens, **options))
    with pytest.raises(NotImplementedError, match="encoder_repetition_penalty with seeds"):
        generate(model, tokens, attention_mask=mask, seeds=1, encoder_repetition_penalty=2.0)


def test_warns_of_seeds_that_do_nothing(model, encode, monkeypatch):
    monkeypatch.setattr(model.generation_config, "do_sample", False)
    with pytest.warns(UserWarning, match="the seeds do nothing"):
        generate(model, **encode(PROMPTS[1:2]), seeds=1, **SHORT)


FILTERS = {"do_sample": True, "temperature": 0.8, "top_k": 40, "top_p": 0.9}
RECORDS = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}


def new_tokens(output):
    return output.sequences[:, -len(output.scores) :]


@pytest.mark.parametrize(
    "options",
    [{}, {"renormalize_logits": True}, {"prompt_lookup_num_tokens": 3}, {"assistant_model": True}],
    ids=str,
)
def test_scores_are_those_of_transformers_own_filters(options, model, encode):
    batch, seen = encode(PROMPTS[:1]), []

    def reader(input_ids, scores, **_):
        seen.extend(score.clone() for score in (scores or [])[-1:])
        return torch.zeros(1, dtype=torch.bool)

    if "assistant_model" in options:
        options = {"assistant_model": model}
    options = {**batch, **FILTERS, **RECORDS, **SHORT, **options, "repetition_penalty": 1.3}
    output = generate(model, seeds=3, stopping_criteria=[reader], **options)
    assert torch.equal(
        output.sequences, generate(model, seeds=3, **options | {"output_scores": False}).sequences
    )
    assert torch.equal(seen[-1], output.scores[-1])
    theirs = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(1.3),
            transformers.TemperatureLogitsWarper(0.8),
            transformers.TopKLogitsWarper(40),
            transformers.TopPLogitsWarper(0.9),
            *[transformers.LogitNormalization()] * ("renormalize_logits" in options),
        ]
    )
    assert len(output.scores) == 6
    for step, (scores, logits) in enumerate(zip(output.scores, output.logits, strict=True)):
        torch.testing.assert_close(scores, theirs(output.sequences[:, : step - 6], logits))


@pytest.mark.parametrize("kind", ["raw", "processed"])
@pytest.mark.parametrize("mode", ["batch", "greedy", "lookup", "assistant"])
def test_log_probabilities(kind, mode, model, encode):
    def ban_in_place(_, scores):
        return scores.index_fill_(1, torch.tensor([11, 13]), -torch.inf)

    extra = {"lookup": {"prompt_lookup_num_tokens": 3}, "assistant": {"assistant_model": model}}
    options = {**encode(PROMPTS[:1] if mode in extra else PROMPTS), **SHORT, **extra.get(mode, {})}
    options |= {"do_sample": False} if mode == "greedy" else {**FILTERS, "seeds": 2}
    options["repetition_penalty"] = 1.3
    logits = generate(model, **options, **RECORDS).logits
    output, logprobs = generate(model, **options, logprobs=kind, **RECORDS)
    source = torch.stack(logits if kind == "raw" else output.scores, 1)
    expected = source.double().log_softmax(-1).gather(2, new_tokens(output)[..., None])[..., 0]
    is_certain = (kind, mode) == ("processed", "greedy")
    torch.testing.assert_close(logprobs.double(), expected * (not is_certain), atol=1e-5, rtol=0)
    assert not [name for name in vars(model) if name.startswith("_get_")]
    if kind == "raw":
        banned, first = generate(model, **options, logprobs=kind, logits_processor=[ban_in_place])
        expected = logits[0].double().log_softmax(-1).gather(1, banned[:, [-6]])
        torch.testing.assert_close(first[:, :1].double(), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("mode", ["default", "filters", "greedy", "lookup", "assistant"])
def test_the_kept_tokens_let_a_rollout_be_scored_again(mode, model, encode):
    extra = {
        "filters": {"temperature": 1.5, "top_p": 0.9, "suppress_tokens": [11, 13]},
        "lookup": {"prompt_lookup_num_tokens": 3},
        "assistant": {"assistant_model": model},
    }
    options = {**encode(PROMPTS[:1]), **SHORT, **extra.get(mode, {})}
    options |= {"do_sample": False} if mode == "greedy" else {"seeds": 2}
    temperature = options.get("temperature", 1.0)
    output, old, kept = generate(
        model, **options, logprobs="processed", return_kept=True, **RECORDS
    )
    assert torch.equal(output.sequences, generate(model, **options))
    assert (kept.shape, kept.dtype) == ((1, 6, 1571), torch.int32)
    assert mode != "default" or unpack(kept, 50257).sum(-1).tolist() == [[50] * 6]
    tokens, logits = new_tokens(output), torch.stack(output.logits, 1)
    assert torch.equal(tp.log_prob(logits, tokens, temperature, mask=kept), old)
    with torch.no_grad():
        again = model(output.sequences).logits[:, -7:-1]
    ratios = (tp.log_prob(again, tokens, temperature, mask=kept) - old).exp()
    torch.testing.assert_close(ratios, torch.ones(1, 6), atol=1e-3, rtol=0)


def test_log_probabilities_are_zero_after_a_rows_end(model, encode):
    options = {**encode(PROMPTS), "seeds": [1, 2, 3], **SHORT}
    tokens, expected = generate(model, **options, logprobs="raw")
    # The padding is the very token that would have been drawn next.
    options |= {"eos_token_id": tokens[1, -5].item(), "pad_token_id": tokens[1, -4].item()}
    _, logprobs = generate(model, **options, logprobs="raw")
    assert torch.equal(logprobs[1], expected[1] * (torch.arange(6) < 2))
    assert (expected < 0).all()


def test_a_stopping_criterion_ends_a_rows_log_probabilities(model, encode):
    options = {**encode(PROMPTS), "seeds": [1, 2, 3], **SHORT}
    tokens, expected = generate(model, **options, logprobs="processed")

    def second_row_at_once(input_ids, scores, **_):
        return torch.arange(3) == 1

    options |= {"pad_token_id": tokens[1, -5].item(), "stopping_criteria": [second_row_at_once]}
    _, logprobs = generate(model, **options, logprobs="processed")
    expected[1, 1:] = 0
    assert torch.equal(logprobs, expected)


def test_log_probabilities_keep_no_steps_logits(model, encode):
    alive = []

    def watch(_, scores):
        alive.append(weakref.ref(scores))
        assert sum(each() is not None for each in alive) <= 2
        return scores

    for kind in ["raw", "processed"]:
        generate(
            model, **encode(PROMPTS), seeds=1, logprobs=kind, logits_processor=[watch], **SHORT
        )
    assert len(alive) == 12
    with pytest.raises(ValueError, match="logprobs must be 'raw'"):
        generate(model, **encode(PROMPTS), seeds=1, logprobs=True)


@pytest.fixture
def tiny():
    config = transformers.GPT2Config(
        vocab_size=50, n_embd=12, n_layer=1, bos_token_id=0, eos_token_id=None, pad_token_id=0
    )
    return transformers.GPT2LMHeadModel(config).eval()


TEXTS = torch.tensor([[1, 2, 3, 1, 2], [4, 5, 6, 7, 8]])


class Adapter(torch.nn.Module):
    """As PEFT's models do, it hands its settings over and copies the arguments in each call."""

    def __init__(self, base, calls=1):
        super().__init__()
        self.base, self.calls = base, calls
        self.generation_config = transformers.GenerationConfig(
            do_sample=True, temperature=5.0, top_k=7, max_new_tokens=4
        )

    def generate(self, *args, **kwargs):
        self.base.generation_config = self.generation_config
        results = [self.base.generate(*args, **copy.deepcopy(kwargs)) for _ in range(self.calls)]
        return results[0] if results else None


@pytest.mark.parametrize("wrap", [lambda model: model, torch.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize("seeds", [[1, 2], None])
def test_a_wrappers_settings_count_from_the_first_call(wrap, seeds, tiny):
    adapter, options = Adapter(tiny), {"seeds": seeds, "logprobs": "processed"}
    torch.manual_seed(0)
    expected = generate(tiny, TEXTS, adapter.generation_config, **options)
    torch.manual_seed(0)
    torch.testing.assert_close(generate(wrap(adapter), TEXTS, **options), expected, rtol=0, atol=0)
    assert (expected[1] < 0).all()
    assert "generate" not in vars(tiny)


def test_a_wrapper_leaves_a_replaced_generate_in_place(tiny):
    tiny.generate = replaced = functools.partial(generate, tiny)
    assert torch.equal(generate(Adapter(tiny), TEXTS, seeds=1), tiny.generate(TEXTS, seeds=1))
    assert tiny.generate is replaced


@pytest.mark.parametrize("calls", [0, 2])
def test_a_wrapper_must_generate_once_for_log_probabilities(calls, tiny):
    with pytest.raises(NotImplementedError, match=f"Adapter called .* {calls} times"):
        generate(Adapter(tiny, calls), TEXTS, logprobs="raw")


def test_an_old_transformers_is_refused(tiny, monkeypatch):
    monkeypatch.setattr("transformers.__version__", "4.57.6")
    with pytest.raises(ImportError, match=r"transformers 5 or later, but 4\.57\.6"):
        generate(tiny, TEXTS)


@pytest.mark.parametrize("do_sample", [True, False])
def test_refuses_what_a_draft_would_change(do_sample, tiny):
    guidance = transformers.UnbatchedClassifierFreeGuidanceLogitsProcessor(2.0, tiny)
    for draft in [{"assistant_model": tiny}, {"prompt_lookup_num_tokens": 2}]:
        for option in [
            {"guidance_scale": 2.0},
            {"logits_processor": [guidance]},
            {"stop_strings": ["a"]},
        ]:
            with pytest.raises(NotImplementedError, match="with an assistant or other drafts"):
                generate(tiny, TEXTS[:1], do_sample=do_sample, **draft, **option)


def end_first_row(input_ids, scores):
    """The first row must end with token 9, and like a grammar this then allows it nothing."""
    scores = scores.index_fill(1, torch.tensor(9), -torch.inf)
    scores[0] = -torch.inf
    if input_ids.shape[1] == TEXTS.shape[1]:
        scores[0, 9] = 0
    return scores


@pytest.mark.parametrize("logprobs", ["raw", "processed", None])
@pytest.mark.parametrize("do_sample", [True, False])
def test_a_row_that_has_ended_may_have_no_token(do_sample, logprobs, tiny):
    options = {"logits_processor": [end_first_row], "do_sample": do_sample, "max_new_tokens": 3}
    result = generate(tiny, TEXTS, logprobs=logprobs, eos_token_id=9, **options)
    texts = result[0] if logprobs else result
    assert texts[0, -3:].tolist() == [9, 0, 0]
    assert do_sample or torch.equal(texts, tiny.generate(TEXTS, eos_token_id=9, **options))
    if logprobs:
        assert result[1][0, 1:].tolist() == [0, 0]
    if logprobs or do_sample:
        with pytest.raises(ValueError, match=r"row 0 has a score .* or all of its scores are -inf"):
            generate(tiny, TEXTS, logprobs=logprobs, **options)


@pytest.mark.parametrize("padding", [0, 31, 40])
def test_a_row_that_has_ended_keeps_only_its_padding(padding, tiny):
    options = {"logits_processor": [end_first_row], "seeds": 1, "max_new_tokens": 3}
    options |= {"return_kept": True, "pad_token_id": padding}
    text, kept = generate(tiny, TEXTS, eos_token_id=9, **options)
    assert unpack(kept[0], 50).nonzero()[:, 1].tolist() == [9, padding, padding]
    logprobs = tp.log_prob(tiny(text).logits[:, 4:-1], text[:, 5:], mask=kept)
    assert logprobs[0].tolist() == [0, 0, 0]
    assert (logprobs[1] < 0).all()
    with pytest.raises(ValueError, match="row 0 has a score"):
        generate(tiny, TEXTS, **options)


def test_a_rejected_draft_may_have_no_token(tiny):
    options = {"logits_processor": [end_first_row], "seeds": 1, "max_new_tokens": 4}
    for draft in [{"assistant_model": tiny}, {"prompt_lookup_num_tokens": 2}]:
        text, logprobs = generate(
            tiny, TEXTS[:1], eos_token_id=9, logprobs="processed", **draft, **options
        )
        assert (text[0, 5:].tolist(), logprobs.tolist()) == ([9], [[0]])
        with pytest.raises(ValueError, match="row 0 has a score"):
            generate(tiny, TEXTS[:1], **draft, **options)


def test_infinity_forces_a_token_in_greedy_decoding(tiny):
    options = {"sequence_bias": [[[7], torch.inf]], "max_new_tokens": 2}
    texts, logprobs = generate(tiny, TEXTS, logprobs="raw", **options)
    assert torch.equal(texts, tiny.generate(TEXTS, **options))
    torch.testing.assert_close(logprobs, tp.log_prob(tiny(texts).logits[:, -3:-1], texts[:, -2:]))


def test_token_healing(model, monkeypatch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    prompt = tokenizer("The link is http:", return_tensors="pt")
    options = {**prompt, "token_healing": True, "tokenizer": tokenizer, **SHORT}
    text, logprobs = generate(model, **options, logprobs="raw")
    assert torch.equal(text, model.generate(**options))
    assert not torch.equal(text[:, :-6], prompt.input_ids)
    expected = tp.log_prob(model(text).logits[:, -7:-1], text[:, -6:])
    torch.testing.assert_close(logprobs, expected, atol=1e-3, rtol=0)
    monkeypatch.setattr(model.generation_config, "do_sample", True)
    with pytest.raises(NotImplementedError, match="token_healing with seeds"):
        generate(model, **options, seeds=1)


@pytest.mark.parametrize("values", [[0.5, 1.0], torch.tensor([0.5, 1.0])], ids=["list", "tensor"])
@pytest.mark.parametrize("name", ["temperature", "top_k", "top_p", "min_p"])
def test_a_setting_for_each_row_is_explained(name, values, tiny):
    with pytest.raises(ValueError, match=f"{name} must be one number for the whole call"):
        generate(tiny, TEXTS, seeds=1, **{name: values})


def test_what_a_pipeline_cannot_take_is_explained(model, monkeypatch):
    monkeypatch.setitem(vars(model), "generate", functools.partial(generate, model))
    pipeline = transformers.pipeline("text-generation", model, tokenizer=MODEL)
    with pytest.raises(NotImplementedError, match="a pipeline or a trainer cannot take the tuple"):
        pipeline(PROMPTS, logprobs="raw", **SHORT)
    with pytest.raises(ValueError, match="make its batch_size the number of prompts"):
        pipeline(PROMPTS, seeds=[1, 2, 3], **SHORT)
