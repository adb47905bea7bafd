from itertools import product

import numpy as np
import pytest
import regex
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch.nn.functional import cross_entropy

from leakgauge.pipeline.inference import sampling, search, trie
from leakgauge.pipeline.models import loading
from leakgauge.pipeline.models.head import Head
from leakgauge.pipeline.models.precision import PROBE
from leakgauge.pipeline.models.windows import cut
from leakgauge.runtime import linear, pretrained, quantised
from leakgauge.runtime.hardware import Hardware
from support import ARCHITECTURES, CPU, CPU_BF16, VOCABULARY, language_model, tiny_network

TEXTS = ["The council has not replied.", "", "A neighbour, Ann Orlet, rang because of the rent. " * 6]


@pytest.fixture(params=ARCHITECTURES)
def network(request, tokenizer):
    return tiny_network(request.param, vocabulary=len(tokenizer)).eval()


def means(model, texts):
    return [np.mean(reading.losses) for reading in model.read(texts)]


def test_scores_equal_the_models_own_loss_stop_token_included(network, tokenizer):
    texts = ["The council has not replied.", "Call back."]
    rows = [torch.tensor([[0, *tokenizer(text)["input_ids"], 0]]) for text in texts]
    expected = [network(ids, labels=ids).loss.item() for ids in rows]
    assert means(language_model(network, tokenizer, CPU), texts) == pytest.approx(expected, rel=1e-5)


def test_token_statistics_follow_their_definitions(network, tokenizer):
    ids = torch.tensor([0, *tokenizer(TEXTS[0])["input_ids"], 0])
    logs = network(ids[None, :-1]).logits[0].detach().double().log_softmax(-1)
    mean = (logs.exp() * logs).sum(1)
    deviation = (logs.exp() * (logs - mean[:, None]) ** 2).sum(1).sqrt()
    [reading] = language_model(network, tokenizer, CPU).read(TEXTS[:1])
    expected = (logs[range(len(logs)), ids[1:]] - mean) / deviation
    assert reading.standardised == pytest.approx(expected.tolist(), abs=1e-3)
    assert reading.likeliest == (logs.argmax(1) == ids[1:]).tolist()


@pytest.mark.parametrize(("architecture", "key_width"), [("gpt2", 16), ("llama", 8)])
def test_heads_that_share_their_keys_leave_room_for_more_rows(architecture, key_width, tokenizer):
    model = language_model(tiny_network(architecture, vocabulary=len(tokenizer)), tokenizer, CPU)
    assert model.model.cached_token_bytes == 2 * 2 * key_width * 4, "two layers, keys and values, in fp32"


def test_a_wide_layer_in_blocks_equals_the_plain_product():
    weight, bias, inputs = torch.randn(linear.WIDE + 7, 8), torch.randn(linear.WIDE + 7), torch.randn(5, 8)
    assert torch.allclose(linear.FixedLinear(weight, bias)(inputs), inputs @ weight.T + bias, atol=1e-5)


def test_sharing_a_prefix_changes_no_score(network, tokenizer):
    model = language_model(network, tokenizer, CPU)
    names = ["Ann", "Anna Orlet", "Bo"]
    groups = [[f"{text} {name} rang." for name in names] for text in TEXTS] + [
        names,
        ["alone"],
        ["a", "a b"],
        [],
    ]
    for shared, texts in zip(model.score_variants(groups), groups, strict=True):
        assert [s.loss for s in shared] == pytest.approx([sum(r.losses) for r in model.read(texts)], rel=1e-5)
        assert [s.tokens for s in shared] == [len(r.losses) for r in model.read(texts)]


def test_an_endings_loss_is_that_of_its_own_tokens(network, tokenizer):
    model = language_model(network, tokenizer, CPU)
    [[loss]], [reading] = (
        model.losses_after(["We rang "], [["the council"]]),
        model.read(["We rang the council"]),
    )
    assert loss == pytest.approx(np.array(reading.losses)[reading.within(7, 19)].sum(), rel=1e-4)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "gemma3_text", "lfm2"])
@pytest.mark.parametrize("budget", [39, 5])
def test_a_search_finds_the_likeliest_continuations_with_their_exact_probabilities(
    architecture, budget, tokenizer
):
    network, prompts, tokens = tiny_network(architecture).eval(), [(0, 5, 6, 7, 8, 9), (0,)], [1, 2, 4]
    allowed = torch.isin(torch.arange(VOCABULARY), torch.tensor(tokens)).float()
    rules = search.SearchRules(VOCABULARY * ["a"], allowed, allowed, regex.compile("a+").fullmatch, 3)
    expected = [{}, {}]
    for chances, prompt, follows in zip(expected, prompts, [None, 9], strict=True):
        for ending in (each for length in (1, 2, 3) for each in product(tokens, repeat=length)):
            steps = network(torch.tensor([prompt + ending])).logits[0, len(prompt) - 1 :].softmax(-1)
            reach = steps[range(len(ending)), ending].prod()
            end = steps[-1, follows] if follows else 1 - steps[-1, tokens].sum()
            chances[ending] = reach.item(), (reach * end).log().item()
    model = language_model(network, tokenizer).model
    ranked = [sorted(chances, key=chances.get, reverse=True) for chances in expected]
    between = np.log((expected[0][ranked[0][3]][0] + expected[0][ranked[0][4]][0]) / 2)
    for floor, count in ((-np.inf, budget), (between, 4)):
        found = search.search(model, prompts, [None, 9], rules, budget, [floor, -np.inf])
        for each, chances, likeliest in zip(
            found, expected, (ranked[0][:count], ranked[1][:budget]), strict=True
        ):
            assert dict(each) == pytest.approx({ending: chances[ending][1] for ending in likeliest}, rel=1e-4)


@pytest.mark.parametrize("has_bias", [False, True])
def test_losses_by_tiles_equal_the_cross_entropy(has_bias):
    torch.manual_seed(0)
    layer, hidden = torch.nn.Linear(8, 2500, has_bias).requires_grad_(False), 60 * torch.randn(600, 8)
    rows, tokens = torch.randint(600, (900,)), torch.randint(2500, (900,))
    expected = cross_entropy(layer(hidden)[rows], tokens, reduction="none")
    assert expected.max() > 100
    assert torch.allclose(Head(layer, CPU).losses(hidden, rows, tokens), expected, atol=1e-3)


def test_bf16_scores_survive_a_large_offset_in_the_logits(tokenizer):
    def scores(hardware):
        network = tiny_network(tied=False, vocabulary=len(tokenizer))
        with torch.no_grad():
            network.lm_head.weight += 30 * torch.randn(16)
        return means(language_model(network, tokenizer, hardware), TEXTS)

    assert scores(CPU_BF16) == pytest.approx(scores(CPU), abs=0.01)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_sampling_equals_a_plain_loop_as_rows_finish(architecture, tokenizer):
    network = tiny_network(architecture).eval()
    prompts = [(0,), (0, 5, 6, 7), (0, 9)] * 6
    uniforms = np.random.default_rng(0).random((len(prompts), 14))
    expected = []
    for prompt, draws in zip(prompts, uniforms, strict=True):
        row = list(prompt)
        for draw in draws:
            values, tokens = network(torch.tensor([row])).logits[0, -1].topk(20)
            token = tokens[np.searchsorted(values.softmax(0).cumsum(0).tolist(), draw)].item()
            if token == 0:
                break
            row.append(token)
        expected.append(row[len(prompt) :])

    assert len({len(row) for row in expected}) > 3, "rows must finish at different times"
    model = language_model(network, tokenizer, CPU).model
    assert sampling.continue_prompts(model, prompts, uniforms, 20, 0) == expected


def test_top_1_is_transformers_greedy_decoding(network, tokenizer):
    ids = torch.tensor([[0, *tokenizer("The council")["input_ids"]]])
    greedy = network.generate(ids, do_sample=False, max_new_tokens=6)[0, ids.shape[1] :]
    assert language_model(network, tokenizer, CPU).sample(["The council"], 1, 6, 1, 0) == [
        [tokenizer.decode(greedy)]
    ]


def test_draws_follow_the_softmax_of_the_top_k():
    logits = torch.tensor([0.0, 2.0, -1.0, 1.0]).expand(20_000, -1)
    uniforms = torch.rand(20_000, generator=torch.Generator().manual_seed(0))
    counts = sampling.draw_from_top_k(logits, uniforms, 3).bincount(minlength=4)
    chances = np.exp([0, 2, 1]) / np.exp([0, 2, 1]).sum()
    assert counts[2] == 0
    assert stats.chisquare(counts[[0, 1, 3]].numpy(), 20_000 * chances).pvalue > 0.001


@given(st.integers(1, 9), st.integers(9, 2000))
def test_the_fast_top_k_is_exact(k, size):
    logits = torch.randn(3, size, generator=torch.Generator().manual_seed(size))
    logits[0, -1] = 9  # in the last, partial block
    assert torch.equal(sampling.largest(logits, k)[1], logits.topk(k).indices)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6).map(tuple), min_size=1, max_size=12))
def test_a_trie_holds_each_distinct_start_once(rows):
    parents, tokens, paths = trie.Trie.of(rows)
    assert len(tokens) == len({row[:end] for row in rows for end in range(1, len(row) + 1)})
    assert [tuple(tokens[node] for node in path) for path in paths] == rows
    assert all([parents[node] for node in path] == [trie.ROOT, *path[:-1]] for path in paths)
    batches = trie.batches(rows, 7)
    assert sorted(index for batch in batches for index in batch) == list(range(len(rows)))
    assert all(len(trie.Trie.of([rows[index] for index in batch]).tokens) <= 7 for batch in batches)


@pytest.mark.parametrize("architecture", ["gpt2", "gemma3_text"])
def test_scores_hold_across_passes_batches_and_windows(architecture, tokenizer, monkeypatch):
    monkeypatch.setattr(Hardware, "batch_tokens", 32)
    network, endings = (
        tiny_network(architecture, vocabulary=len(tokenizer)).eval(),
        ["Ann rang.", "Ann", "Bo"],
    )

    def loss(text):
        windows = map(torch.tensor, cut([0, *tokenizer(text)["input_ids"]], 64))
        return sum(
            cross_entropy(network(w[None, :-1]).logits[0], w[1:], reduction="sum").item() for w in windows
        )

    prefixes = [TEXTS[2][:end] + " " for end in (11, 101, 133, 299)]
    expected = [[loss(prefix + ending) - loss(prefix[:-1]) for ending in endings] for prefix in prefixes]
    found = language_model(network, tokenizer).losses_after(prefixes, 4 * [endings])
    assert np.array(found) == pytest.approx(np.array(expected), abs=1e-3)


def test_samples_that_share_a_prompt_equal_those_drawn_alone(tokenizer):
    model, prompts = (
        language_model(tiny_network(), tokenizer).model,
        12 * [tuple(range(9)), tuple(range(3, 14))],
    )
    uniforms = np.random.default_rng(0).random((len(prompts), 6))
    alone = [
        sampling.continue_prompts(model, [p], u[None], 3, 7)[0]
        for p, u in zip(prompts, uniforms, strict=True)
    ]
    assert sampling.continue_prompts(model, prompts, uniforms, 3, 7) == alone


@pytest.mark.slow
def test_the_default_model_in_bf16_scores_nearly_as_in_fp32():
    """With the fast GELU, and where the CPU has them with 8-bit products in the output layer."""
    network, own = loading.load_network(name := "distilbert/distilgpt2"), pretrained.load_tokenizer(name)
    ids = torch.tensor([own.bos_token_id, *own(PROBE)["input_ids"], own.eos_token_id])
    expected = cross_entropy(network(ids[None, :-1]).logits[0], ids[1:], reduction="none").detach().numpy()
    model = language_model(network, own, CPU_BF16)
    assert isinstance(model.model.head.logits, quantised.QuantisedLinear) == quantised.suits(
        network.lm_head.weight
    )
    assert np.sqrt(np.mean((model.read([PROBE])[0].losses - expected) ** 2)) < 0.06


def test_an_output_layer_that_eight_bits_would_distort_keeps_bf16():
    network = tiny_network(vocabulary=linear.WIDE, tied=False)
    network.lm_head.weight.data *= 100
    assert isinstance(Head.of_frozen(network, CPU_BF16).logits, linear.FixedLinear)
