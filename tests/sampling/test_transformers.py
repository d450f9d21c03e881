"""`sample` and `transformers.generate` with a real language model."""

import pytest
import torch
from support import require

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
        expected = tp.sample(logits, *settings, key=tp.key(range(3), step))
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
        {"num_return_sequences": 2},
        {"typical_p": 0.5},
        {"eta_cutoff": 0.1},
        {"output_scores": True},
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


@pytest.mark.parametrize("name", ["min_length", "no_repeat_ngram_size"])
def test_refuses_options_that_count_the_padding(name, model, encode):
    with pytest.raises(NotImplementedError, match=f"{name} with seeds and padded"):
        generate(model, **encode(PROMPTS), seeds=1, **{name: 2}, **SHORT)
    assert generate(model, **encode(PROMPTS[1:2]), seeds=1, **{name: 2}, **SHORT).shape == (1, 8)


def test_warns_of_seeds_that_do_nothing(model, encode, monkeypatch):
    monkeypatch.setattr(model.generation_config, "do_sample", False)
    with pytest.warns(UserWarning, match="the seeds do nothing"):
        generate(model, **encode(PROMPTS[1:2]), seeds=1, **SHORT)
