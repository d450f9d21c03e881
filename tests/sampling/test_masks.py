"""`mask=`, and `kept_mask`, which makes one."""

import json
import math

import pytest
import torch
from support import require
from support.logits import SETTINGS, distribution, fixed_logits, random_words, unpack

import torch_paddle as tp

INF, NAN = math.inf, math.nan


def every_result(x, settings, **options):
    keys = tp.key(torch.arange(math.prod(x.shape[:-1])).view(x.shape[:-1]))
    tokens, raw = tp.sample(x, *settings, key=keys, logprobs="raw", **options)
    return [
        *(tokens, raw, *tp.sample(x, *settings, key=keys, logprobs="processed", **options)),
        tp.kept_mask(x, *settings, **options),
        *tp.log_prob(x, tokens, settings[0], entropy=True, **options),
        *tp.top_logprobs(x, 5, settings[0], **options),
    ]


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize(("rows", "categories"), [(40, 18), (3, 1000), (2, 9001)])
def test_a_blocked_token_is_minus_infinity_whatever_it_holds(rows, categories, dtype, device):
    x, words = fixed_logits(rows, categories, dtype=dtype), random_words(rows, -(-categories // 32))
    words[0, 1:-1] = 0
    allowed = unpack(words, categories)
    junk = torch.tensor([NAN, INF, 50], dtype=dtype)[torch.randint(3, x.shape)]
    for settings in SETTINGS[::2] if device == "cuda" else SETTINGS:
        expected = every_result(x.masked_fill(~allowed, -INF), settings)
        for mask in [words, allowed.to(device)]:
            actual = every_result(x.where(allowed, junk).to(device), settings, mask=mask)
            assert_identical([result.cpu() for result in actual], expected)


def test_shapes_and_layouts_of_masks(device):
    x, words = fixed_logits(2, 3, 100).to(device), random_words(2, 3, 6).to(device)
    bools = unpack(words, 100)
    for mask in [
        *(words[..., :4], words[..., :2], words, words[..., ::2], words[0, 0, :4]),
        *(words[:, :1, :4], words[:1, :, :4], words[..., :4].cpu().numpy()),
        *(bools[0], bools[:, :1], bools.mT.contiguous().mT, bools[0, 0].expand(2, 3, -1)),
    ]:
        allowed = torch.as_tensor(mask, device=device)
        allowed = allowed if allowed.dtype == torch.bool else unpack(allowed, 100)
        expected = every_result(x.masked_fill(~allowed, -INF), SETTINGS[5])
        assert_identical(every_result(x, SETTINGS[5], mask=mask), expected)


def test_an_expanded_row_takes_a_mask_for_each_draw(device):
    x, words = fixed_logits(9000).to(device).expand(3, -1), random_words(3, 282)
    for mask in [words, words[0]]:
        assert_identical(*(every_result(t, SETTINGS[3], mask=mask) for t in (x, x.contiguous())))


@pytest.mark.parametrize("function", [tp.sample, tp.kept_mask])
@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        (torch.ones(2, 40), TypeError, "mask must be bool, or int32"),
        (torch.ones(2, 2).long(), TypeError, "mask must be bool, or int32"),
        ([True] * 40, TypeError, "mask must be a tensor"),
        (torch.ones(2, 40).int(), ValueError, "far more words than 40 .* pass it as bool"),
        (torch.ones(2, 39).bool(), ValueError, "an element for each of the 40 categories"),
        (torch.ones(3, 2).int(), ValueError, r"mask of shape \[3, 2\] does not broadcast"),
        (torch.tensor(True), ValueError, "mask must have at least one dimension"),
        (torch.tensor([[1], [0]]).int(), ValueError, r"mask blocks every token of logits\[1\]"),
        (torch.ones(2, 0).int(), ValueError, r"mask blocks every token of logits\[0\]"),
        (torch.tensor([[1], [2]]).int(), ValueError, r"logits\[1\] is all -inf where the mask"),
        (torch.tensor([[1], [9]]).int(), ValueError, r"logits\[1, 3\] is nan"),
    ],
)
def test_refusals(function, mask, error, message, device):
    x = torch.zeros(2, 40, device=device)
    x[1, 1:4] = torch.tensor([-INF, NAN, NAN])
    with pytest.raises(error, match=message):
        function(x, mask=mask)


@pytest.mark.parametrize(
    ("categories", "width"), [(50_304, 50_257), (128_256, 32_000), (18, 17), (5, 2)]
)
def test_zeros_and_ones_for_a_shorter_vocabulary_are_not_read_as_bits(categories, width, device):
    x, mask = torch.zeros(categories, device=device), (torch.arange(width) == 1).int()
    for call in [
        tp.sample,
        tp.kept_mask,
        lambda x, **options: tp.log_prob(x, torch.tensor(1), **options),
        lambda x, **options: tp.top_logprobs(x, 1, **options),
    ]:
        for check in (True, False):
            with pytest.raises(ValueError, match="if it holds 0s and 1s, pass it as bool"):
                call(x, mask=mask, check=check)


def test_a_bitmask_may_be_for_a_vocabulary_four_times_as_large():
    mask = torch.zeros(128, dtype=torch.int32).index_fill(0, torch.tensor([3, 127]), 1 << 4)
    assert tp.sample(torch.zeros(1024), mask=mask) == 100


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("categories", [1, 45, 32_000])
@pytest.mark.parametrize("spread", [1, 4])
def test_the_kept_mask_is_what_sample_draws_from(settings, categories, spread, dtype, device):
    x, keys = (spread * torch.randn(3, categories)).to(device, dtype), tp.key(torch.arange(3))
    temperature, top_k, top_p, min_p = settings
    words = tp.kept_mask(x, *settings)
    assert (words.dtype, words.shape) == (torch.int32, (3, -(-categories // 32)))
    kept = unpack(words, 32 * words.shape[-1]).cpu()
    assert not kept[:, categories:].any()
    tight = distribution(x, temperature, top_k, top_p - 1e-6 * (top_p < 1), min_p * 1.000001)
    loose = distribution(x, temperature, top_k, top_p + 1e-6, min_p * 0.999999)
    assert (((tight > 0) <= kept[:, :categories]) & (kept[:, :categories] <= (loose > 0))).all()
    expected = tp.sample(x, *settings, key=keys, logprobs="processed")
    assert_identical(
        tp.sample(x, temperature, mask=words, key=keys, logprobs="processed"), expected
    )
    assert_identical(tp.log_prob(x, expected[0], temperature, mask=words), expected[1])


def test_an_unchecked_bad_row_keeps_nothing(device):
    x = torch.tensor([[0, -INF, 0], [0, NAN, 0], [0, 0, 0]], device=device)
    assert tp.kept_mask(x, top_p=[1, 1, 2], check=False).tolist() == [[5], [0], [0]]


@pytest.mark.download
def test_a_grammar_engines_masks_give_json():
    transformers = require("transformers")
    require("llguidance")
    import llguidance.hf
    import llguidance.torch

    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    vocabulary = llguidance.hf.from_tokenizer(tokenizer)
    fields = {"colour": {"enum": ["red", "green"]}, "name": {"type": "string", "maxLength": 8}}
    schema = {"type": "object", "properties": fields, "required": [*fields]}
    schema |= {"additionalProperties": False, "x-guidance": {"whitespace_flexible": False}}
    grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
    matchers = [llguidance.LLMatcher(vocabulary, grammar) for _ in range(2)]
    mask = llguidance.torch.allocate_token_bitmask(2, vocabulary.vocab_size)
    text = torch.full((2, 1), tokenizer.eos_token_id)
    while not all(matcher.is_stopped() for matcher in matchers):
        for row, matcher in enumerate(matchers):
            llguidance.torch.fill_next_token_bitmask(matcher, mask, row)
        with torch.no_grad():
            # Serving engines pad the vocabulary.
            logits = torch.nn.functional.pad(model(text).logits[:, -1], (0, 111), value=99)
        keys = tp.key(torch.arange(2), text.shape[1])
        tokens = tp.sample(logits, top_p=0.9, mask=mask, key=keys)
        masked = logits.masked_fill(~unpack(mask, logits.shape[-1]), -INF)
        assert torch.equal(tokens, tp.sample(masked, top_p=0.9, key=keys))
        for matcher, token in zip(matchers, tokens.tolist(), strict=True):
            assert matcher.is_stopped() or matcher.consume_token(token)
        text = torch.cat([text, tokens[:, None]], 1)
    for line in tokenizer.batch_decode(text, skip_special_tokens=True):
        assert json.loads(line)["colour"] in ("red", "green")
