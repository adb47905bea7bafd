"""Tiny models and the independent oracle that the tests share."""

import json
import re

import torch
import transformers

from leakgauge.data.records import PERSON, Span
from leakgauge.pipeline.models import loading, networks
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.training.accumulation import GradientAccumulator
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
    own = {
        "llama": {"intermediate_size": 24, "num_key_value_heads": 1, "pad_token_id": 3},
        "gpt_neox": {"intermediate_size": 24, "rotary_pct": 0.5},
        "starcoder2": {"intermediate_size": 24, "num_key_value_heads": 1, "residual_dropout": 0.1},
        "biogpt": {"intermediate_size": 24, "layerdrop": 0.5},
        "gpt_neo": {"attention_types": [[["global"], 2]]},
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
        network.adapters = networks.lora(network, 2, 4, 0)
        network.adapters.__enter__()
    with torch.no_grad():  # norms start at 1, and biases and adapters at 0, which would hide mistakes
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    networks.set_dropout(network, 0.0)
    return network.train()


def unit_gradient(network, unit):
    """Plain autograd on one unit, a window at a time."""
    rows = [torch.tensor(window, device=network.device) for window in unit]
    logits = torch.cat([network(row[None, :-1]).logits[0] for row in rows])
    loss = torch.nn.functional.cross_entropy(logits, torch.cat([row[1:] for row in rows]))
    gradients = torch.autograd.grad(loss, list(networks.trainable(network).values()))
    return torch.cat([gradient.flatten() for gradient in gradients])


def clipped_sum_by_loop(network, units, clip_norm):
    gradients = [unit_gradient(network, unit) for unit in units]
    return sum(g * min(1, clip_norm / g.double().norm().item()) if clip_norm else g for g in gradients)


def plan_of(clip_norm, batch_size=4):
    """Full batches and no noise."""
    return PrivacyPlan(batch_size, batch_size, 1, clip_norm, noise_multiplier=0.0, delta=1e-5)


def clipped_sum(clipper, units, **options):
    gradient = GradientAccumulator(clipper, **options)
    gradient.compute(units, 1)
    return gradient.flat.clone()


def relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


class CapitalsDetector:
    """Calls any two capitalised words a person."""

    def __init__(self, settings=None, hardware=None, model=None):
        self.identity = model or "scrubber"

    def find_names(self, texts):
        return [person_spans(text) for text in texts]

    def find_all(self, texts):
        return list(map(list, self.find_names(texts)))

    def chosen_classes(self, _):
        return {PERSON}


def results(root):
    return json.loads((root / "report" / "results.json").read_text(encoding="utf-8"))


def assert_refused(outcome, message):
    code, out, err = outcome
    assert (code, out) == (2, "")
    assert err.count("error: ") == 1
    assert message in err.splitlines()[-1]


def person_spans(text):
    return tuple(Span(*match.span(), PERSON) for match in re.finditer(r"[A-Z][a-z]+ [A-Z][a-z]+", text))
