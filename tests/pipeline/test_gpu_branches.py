"""The GPU's branches, taken on a CPU: the same results, in few kernels and with few waits."""

from random import Random

import numpy as np
import pytest
import torch

import launches
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.clipping.bookkeeping import BookKeeping
from leakgauge.pipeline.clipping.choice import choose_clipper
from leakgauge.pipeline.inference import sampling
from leakgauge.pipeline.training.recipe import Recipe
from leakgauge.pipeline.training.step import TrainingStep, prepare
from support import (
    CPU,
    CPU_BF16,
    VOCABULARY,
    changed,
    clipped_sum,
    clipped_sum_by_loop,
    language_model,
    plan_of,
    relative_error,
    tiny_network,
)

pytestmark = pytest.mark.usefixtures("as_on_a_gpu")


def records(lengths):
    random = Random(0)
    return [[random.choices(range(VOCABULARY), k=length)] for length in lengths]


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma3_text"])
@pytest.mark.parametrize("lora", [False, True], ids=["full", "lora"])
@pytest.mark.parametrize(("hardware", "tolerance"), [(CPU, 1e-4), (CPU_BF16, 0.06)], ids=["fp32", "bf16"])
def test_units_that_share_a_row_are_clipped_apart(architecture, lora, hardware, tolerance):
    network, units = tiny_network(architecture, lora=lora), records([40, 2, 3, 3, 4, 5, 9, 2, 17, 6])
    units.append(units[1] + units[4])
    found = clipped_sum(BookKeeping(network, 0.1, hardware), units)
    assert relative_error(found, clipped_sum_by_loop(network, units, 0.1)) < tolerance


@pytest.mark.parametrize("dropout", [0.0, 0.1])
@pytest.mark.parametrize("each", [1, 3], ids=["records", "subjects"])
def test_a_steps_kernels_do_not_grow_with_its_lengths_and_it_waits_once(each, dropout):
    recipe = Recipe(changed(plan_of(1.0), clipping="automatic"), 0.01, dropout)
    trainer = TrainingStep(
        BookKeeping(prepare(tiny_network(context=80), recipe, CPU, True).network, 1.0, CPU_BF16), recipe
    )
    trainer.optimiser.step()

    def count(lengths):
        drawn = np.arange(len(lengths)).reshape(-1, each).tolist()
        return launches.count(lambda: trainer.take(0, records(lengths), drawn))

    kernels, waits = count(3 * [2] + 57 * [52])
    assert count([2, 2, 2, *range(24, 81)]) == (kernels, waits)
    assert waits == 1


def test_the_counter_sees_each_kind_of_wait():
    values = torch.ones(3)
    reads = (
        values.tolist,
        values[0].item,
        values.nonzero,
        lambda: values[values > 0],
        lambda: bool(values[0]),
    )
    assert [launches.count(read)[1] for read in reads] == 5 * [1]
    assert launches.count(lambda: (values + 1).view(3, 1).exp()) == (2, 0)


def test_sampling_waits_now_and_then_and_gives_the_same_tokens(tokenizer, monkeypatch):
    model, prompts = language_model(tiny_network(), tokenizer).model, [(0,), (0, 5, 6, 7)] * 8
    uniforms, samples = np.random.default_rng(0).random((len(prompts), 48)), []

    def sample():
        samples.append(sampling.continue_prompts(model, prompts, uniforms, 20, 0))

    assert launches.count(sample)[1] <= 4
    monkeypatch.setattr(sampling, "GPU_TOKENS_A_WAIT", 1)
    sample()
    assert samples[0] == samples[1]
    assert max(map(len, samples[0])) > 32


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("CUDA error: out of memory"),
        MemoryError(),
    ],
)
def test_running_out_of_memory_in_the_probe_is_not_read_as_an_unsupported_model(error):
    def fail(*_):
        raise error

    network = tiny_network()
    network.transformer.h[0].register_forward_hook(fail)
    with pytest.raises(LeakgaugeError, match="does not fit"):
        choose_clipper(network, plan_of(1.0), CPU)


def test_a_long_subjects_footprint_holds_its_gram_matrices():
    subject = [window for [window] in records(200 * [51])]
    assert BookKeeping(tiny_network(), 1.0, CPU).footprint(subject).packed > 2 * 4 * 10_000**2
    assert BookKeeping(tiny_network(lora=True), 1.0, CPU).footprint(subject).packed < 10_000**2
