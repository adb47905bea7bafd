import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from leakgauge.pipeline import generation
from leakgauge.pipeline.language_model import LanguageModel
from leakgauge.pipeline.tokens import Encoder
from support import ARCHITECTURES, CPU, CPU_BF16, tiny_network

TEXTS = ["The council has not replied.", "", "A neighbour, Ann Orlet, rang because of the rent. " * 6]


@pytest.fixture(params=ARCHITECTURES)
def network(request, tokenizer):
    return tiny_network(request.param, vocabulary=len(tokenizer)).eval()


def test_scores_equal_the_models_own_loss_stop_token_included(network, tokenizer):
    texts = ["The council has not replied.", "Call back."]
    rows = [torch.tensor([[0, *tokenizer(text)["input_ids"], 0]]) for text in texts]
    expected = [network(ids, labels=ids).loss.item() for ids in rows]
    scores = LanguageModel(network, tokenizer, CPU).score(texts)
    assert [score.mean for score in scores] == pytest.approx(expected, rel=1e-5)


@given(st.lists(st.integers(1, 9), max_size=30), st.integers(1, 8))
def test_windows_predict_every_token_exactly_once(tokenizer, ids, context):
    encoder = Encoder(tokenizer, context)
    windows = encoder.windows(encoder.frame(ids))
    assert [token for window in windows for token in window[1:]] == [*ids, encoder.stop]
    assert all(2 <= len(window) <= context + 1 for window in windows)


def test_a_special_tokens_name_in_a_record_stays_text(tokenizer):
    encoder = Encoder(tokenizer, 64)
    assert encoder.units(["a <|endoftext|> b"])[0][0].count(encoder.stop) == 2


def test_sharing_a_prefix_changes_no_score(network, tokenizer):
    model = LanguageModel(network, tokenizer, CPU)
    names = ["Ann", "Anna Orlet", "Bo"]
    groups = [[f"{text} {name} rang." for name in names] for text in TEXTS] + [
        names,
        ["alone"],
        ["a", "a b"],
        [],
    ]
    for shared, texts in zip(model.score_variants(groups), groups, strict=True):
        assert [s.loss for s in shared] == pytest.approx([s.loss for s in model.score(texts)], rel=1e-5)
        assert [s.tokens for s in shared] == [s.tokens for s in model.score(texts)]


def test_ignored_words_do_not_count(network, tokenizer):
    model = LanguageModel(network, tokenizer, CPU)
    [whole], [part] = model.score(["We rang [MASK] today"]), model.score(["We rang [MASK] today"], "[MASK]")
    assert whole.tokens - part.tokens == len(tokenizer("[MASK]")["input_ids"])
    assert part.loss < whole.loss


def test_bf16_scores_survive_a_large_offset_in_the_logits(tokenizer):
    def means(hardware):
        network = tiny_network(tied=False, vocabulary=len(tokenizer))
        with torch.no_grad():
            network.lm_head.weight += 30 * torch.randn(16)
        return [score.mean for score in LanguageModel(network, tokenizer, hardware).score(TEXTS)]

    assert means(CPU_BF16) == pytest.approx(means(CPU), abs=0.01)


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
    model = LanguageModel(network, tokenizer, CPU).model
    assert generation.continue_prompts(model, prompts, uniforms, 20, 0) == expected


def test_top_1_is_transformers_greedy_decoding(network, tokenizer):
    ids = torch.tensor([[0, *tokenizer("The council")["input_ids"]]])
    greedy = network.generate(ids, do_sample=False, max_new_tokens=6)[0, ids.shape[1] :]
    assert LanguageModel(network, tokenizer, CPU).sample(["The council"], 1, 6, 1, 0) == [
        [tokenizer.decode(greedy)]
    ]


def test_draws_follow_the_softmax_of_the_top_k():
    logits = torch.tensor([0.0, 2.0, -1.0, 1.0]).expand(20_000, -1)
    uniforms = torch.rand(20_000, generator=torch.Generator().manual_seed(0))
    counts = generation.draw_from_top_k(logits, uniforms, 3).bincount(minlength=4)
    chances = np.exp([0, 2, 1]) / np.exp([0, 2, 1]).sum()
    assert counts[2] == 0
    assert stats.chisquare(counts[[0, 1, 3]].numpy(), 20_000 * chances).pvalue > 0.001


@given(st.integers(1, 9), st.integers(9, 2000))
def test_the_fast_top_k_is_exact(k, size):
    logits = torch.randn(3, size, generator=torch.Generator().manual_seed(size))
    logits[0, -1] = 9  # in the last, partial block
    assert torch.equal(generation.largest(logits, k)[1], logits.topk(k).indices)
