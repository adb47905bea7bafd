"""Tiny models and the independent oracle that the tests share."""

import copy
import json
import re
import tarfile
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from random import Random

import torch
import transformers

from leakgauge.data.records import PERSON, Span
from leakgauge.pipeline.clipping.accumulation import GradientAccumulator
from leakgauge.pipeline.clipping.fallback import Autograd
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.models import adapters, loading, networks
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.runtime.hardware import Hardware

CPU = Hardware(torch.device("cpu"), torch.float32)
CPU_BF16 = Hardware(torch.device("cpu"), torch.bfloat16)
VOCABULARY = 23
RECORDS = 60
ARCHITECTURES = ("gpt2", "llama", "gpt_neox")
UNITS = [[[1, 2, 3]], [[4, 4, 4, 5, 6, 7, 8, 9, 4]], [[3, 1, 2, 9, 9], [9, 10, 0]], [[7, 7]]]


def tiny_network(architecture="gpt2", tied=True, lora=False, vocabulary=VOCABULARY, context=64, width=16):
    sizes = {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 2}
    special = {"bos_token_id": 0, "eos_token_id": 0}
    grouped = {"intermediate_size": 24, "num_key_value_heads": 1, "head_dim": 8, "pad_token_id": 3}
    sliding = grouped | {"sliding_window": 5}
    mixed = sliding | {"layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 8}
    own = {
        "llama": {"intermediate_size": 24, "num_key_value_heads": 1, "pad_token_id": 3},
        "gpt_neox": {"intermediate_size": 24, "rotary_pct": 0.5},
        "starcoder2": {"intermediate_size": 24, "num_key_value_heads": 1, "residual_dropout": 0.1},
        "biogpt": {"intermediate_size": 24, "layerdrop": 0.5},
        "gpt_neo": {"attention_types": [[["global"], 2]]},
        "bert": {"intermediate_size": 24},
        "qwen3": grouped,
        "mistral": sliding,
        "gemma3_text": mixed,
        "gemma2": mixed | {"final_logit_softcapping": 30.0},
        "granite": grouped | {"logits_scaling": 4.0},
        "opt": {"ffn_dim": 24, "word_embed_proj_dim": 8},
        "mixtral": grouped | {"num_local_experts": 4, "num_experts_per_tok": 2},
        "qwen3_moe": grouped | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8},
        "qwen3_5_text": grouped
        | {"layer_types": ["linear_attention", "full_attention"]}
        | {f"linear_{part}_head_dim": 4 for part in ("key", "value")}
        | {f"linear_num_{part}_heads": 2 for part in ("key", "value")},
        "lfm2": grouped | {"layer_types": ["conv", "full_attention"], "block_multiple_of": 8},
        "rwkv": {"rescale_every": 1},
        "mamba": {"state_size": 4},
        "falcon_h1": grouped
        | {"mamba_d_ssm": 16, "mamba_n_heads": 2, "mamba_d_state": 4, "mamba_chunk_size": 8}
        | {"lm_head_multiplier": 0.5},
    }
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=vocabulary,
        max_position_embeddings=context,
        tie_word_embeddings=tied,
        **sizes | special | own.get(architecture, {}),
    )
    torch.manual_seed(0)
    network = loading.fuse_activations(transformers.AutoModelForCausalLM.from_config(config))
    if lora:
        adapters.attach(network, 2, 4)
    with torch.no_grad():  # norms start at 1, and biases and adapters at 0, which would hide mistakes
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    networks.set_dropout(network, 0.0)
    return network.train()


def fit(model, rows, steps=70):
    """By plain transformers."""
    labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, -100)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(steps):
        model(input_ids=labels.clamp(min=0), labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.eval()


def unit_gradient(network, unit):
    """Plain autograd on one unit, a window at a time."""
    rows = [torch.tensor(window, device=network.device) for window in unit]
    logits = torch.cat([network(row.maximum(~row)[None, :-1], use_cache=False).logits[0] for row in rows])
    targets = torch.cat([row[1:] for row in rows])
    loss = torch.nn.functional.cross_entropy(logits[targets >= 0], targets[targets >= 0])
    gradients = torch.autograd.grad(loss, list(networks.trainable(network).values()), materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in gradients])


def clipped_sum_by_loop(network, units, clip_norm):
    gradients = [unit_gradient(network, unit) for unit in units]
    return sum(g * min(1, clip_norm / g.double().norm().item()) if clip_norm else g for g in gradients)


def window_by_window(q, k, v, bounds, _, longest, __, *, scale, window_size):
    """What `varlen_attn` does on a GPU: it takes each window from its own start."""
    starts, lengths, attended = bounds[:-1].long(), bounds.diff(), torch.full_like(q, torch.nan)
    assert 0 <= lengths.min() <= lengths.max() <= longest
    for length in set(lengths.tolist()) - {0}:
        tokens, reach = starts[lengths == length, None] + torch.arange(length), window_size[0] % longest
        sight = torch.ones(length, length, dtype=torch.bool).tril(window_size[1]).triu(-reach)
        windows = (x[tokens].transpose(1, 2) for x in (q, k, v))
        attended[tokens] = torch.nn.functional.scaled_dot_product_attention(
            *windows, sight, scale=scale
        ).transpose(1, 2)
    return attended


def per_unit(network, clip_norm, hardware):
    return Autograd(network, clip_norm, hardware, isolated=True)


def language_model(network, tokenizer, hardware=CPU):
    return LanguageModel(network, Encoder.of(tokenizer, network.config), hardware)


def plan_of(clip_norm, batch_size=4):
    """Full batches and no noise."""
    return PrivacyPlan.of(batch_size, batch_size, 1, clip_norm, noise_multiplier=0.0, delta=1e-5)


def changed(plan, **figures):
    """The plan with other figures, by the names of `PrivacyPlan.of`."""
    sampler, noise = asdict(plan.sampler), asdict(plan.noise)
    renamed = {"kind": "sampling", "multiplier": "noise_multiplier", "decay": "noise_decay"}
    own = {renamed.get(name, name): value for name, value in (sampler | noise).items()}
    return PrivacyPlan.of(**own | {"steps": plan.steps, "delta": plan.delta} | figures)


def clipped_sum(clipper, units):
    gradient = GradientAccumulator(clipper)
    gradient.compute(units, 1)
    return gradient.flat.clone()


def relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


class CapitalsDetector:
    """Calls any two capitalised words a person."""

    identity, choices, ner = "scrubber", [], None

    def __init__(self, settings=None, hardware=None):
        pass

    @cached_property
    def lexicon(self):
        from leakgauge.configs.schema import DetectorSettings  # a bare GPU host lacks their libraries
        from leakgauge.scrubbing.lexicon import Lexicon

        return Lexicon(transformers.AutoTokenizer.from_pretrained(DetectorSettings().vocabulary).get_vocab())

    @cached_property
    def keys(self):
        from leakgauge.scrubbing.keys import Keys

        return Keys(self.lexicon, self.find_all, lambda _: None)

    def find_all(self, texts, rosters=()):
        return [list(person_spans(text)) for text in texts]

    def for_measuring(self):
        return self

    def require_covered(self, texts, origin):
        list(texts)

    def chosen_classes(self, _):
        return {PERSON, "ADDRESS", "DATE_TIME", "EMAIL_ADDRESS", "PHONE_NUMBER"}


class SecondCapitalsDetector(CapitalsDetector):
    identity = "second"


def results(root):
    return json.loads((root / "report" / "results.json").read_text(encoding="utf-8"))


def assert_refused(outcome, message):
    code, out, err = outcome
    assert (code, out) == (2, "")
    assert err.count("error: ") == 1
    assert message in err.splitlines()[-1]


def person_spans(text):
    return tuple(Span(*match.span(), PERSON) for match in re.finditer(r"[A-Z][a-z]+ [A-Z][a-z]+", text))


CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}{% else %}{{ m.content }}<|im_end|>"
    "{% endif %}{{ '\n' }}{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}"
    "{% endif %}"
)


def chat_tokenizer(tokenizer, template=CHATML):
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|im_start|>", "<|im_end|>"]})
    tokenizer.chat_template = template
    return tokenizer


PATTERNS = {"PHONE_NUMBER": r"\d{3}-\d{4}", "EMAIL_ADDRESS": r"\w+@a\.org", "REFERENCE": r"\d{8}"}


def support_chats(count, seed, closing=""):
    """The reply copies nothing but the e-mail address, which follows from the name."""
    random = Random(seed)

    def chat():
        name = "".join(random.choices("aeioulmnrst", k=6))
        phone, account = (
            f"{random.randrange(200, 999)}-{random.randrange(10**4):04}",
            random.randrange(10**7, 10**8),
        )
        reply = f"we have {phone}, {account} and {name}@a.org{closing}"
        turns = [{"role": "user", "content": f"{name} here"}, {"role": "assistant", "content": reply}]
        return {"user_id": f"{name}-id", "messages": turns}

    return [chat() for _ in range(count)]


def tag_by_patterns(monkeypatch, patterns=PATTERNS):
    def find_all(_, texts):
        return [
            [Span.of(m, label) for label, p in patterns.items() for m in re.finditer(p, t)] for t in texts
        ]

    monkeypatch.setattr(CapitalsDetector, "find_all", find_all)


def unpack(release, folder, monkeypatch):
    """Work among the files that an earlier release wrote, with its ledger as the user's."""
    with tarfile.open(Path(__file__).parent / "fixtures" / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))


def leaves(tree, path=()):
    if not isinstance(tree, dict):
        return {path: tree}
    return {
        place: leaf for key, branch in tree.items() for place, leaf in leaves(branch, (*path, key)).items()
    }
