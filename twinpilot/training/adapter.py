"""Trains a LoRA adapter that makes a small language model a useful proposer."""

from __future__ import annotations

import json
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import peft
import torch
import transformers
from rich.progress import Progress
from torch import Tensor

from twinpilot.assembly.building import build_domain
from twinpilot.assembly.scenario import Scenario
from twinpilot.planners.lm.convert import Weights, write_adapter
from twinpilot.planners.lm.fetch import ModelUnavailableError, download, names_a_file
from twinpilot.planners.lm.proposer import READ_STEPS
from twinpilot.runtime.errors import InputError, RunError
from twinpilot.training.demonstrations import demonstrations

RANK = 8
ALPHA = 16
ADAPTED = ("q_proj", "k_proj", "v_proj", "o_proj", "down_proj")
BATCH = 8
LEARNING_RATE = 1e-3
HELD_OUT_SHARE = 0.05


class Example(NamedTuple):
    prompt: list[int]
    actions: tuple[int, ...]


class Agreement(NamedTuple):
    """How often the first move is the search's: for the model, and for the commonest move."""

    model: float
    constant: float


def train_adapter(
    scenario: Scenario, out: Path, *, examples: int, seed: int, command: str, progress: Progress
) -> Agreement:
    domain, folder = build_domain(scenario), _published_files(scenario.settings.planner.model)
    if (wording := domain.wording) is None:
        raise InputError(f"the domain '{domain.name}' has no wording for a language model")
    torch.set_num_threads(1)  # the same result on any number of cores
    torch.manual_seed(seed)
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    prefix = tokenizer.encode(wording.instructions)
    plans = islice(demonstrations(scenario, domain, READ_STEPS, seed), examples)
    data = [
        Example(prefix + tokenizer.encode(wording.describe(situation)), actions)
        for situation, actions in progress.track(plans, examples, description="verified plans")
    ]
    held_out = round(len(data) * HELD_OUT_SHARE)
    reader = _Reader(folder, [tokenizer.encode(f" {word}")[0] for word in wording.words])
    _fit(reader, data[held_out:], progress)
    config = json.loads((folder / "config.json").read_text("utf-8"))
    write_adapter(lora_pairs(reader.body), config, ALPHA, {"twinpilot.command": command}, out)
    return _agreement(reader, data[:held_out])


def _published_files(model: str) -> Path:
    if names_a_file(model):
        raise InputError(
            "planner.model: an adapter is trained on a publisher's name, not on a file"
        )
    try:
        return download(model)
    except ModelUnavailableError as error:
        raise RunError(str(error)) from None


class _Reader:
    """The proposer's read-out in torch: logits of the action words alone, at each step."""

    def __init__(self, folder: Path, words: list[int]) -> None:
        whole: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self._words = words
        self._head = whole.lm_head.weight[words].detach()
        lora = peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=list(ADAPTED))
        self.body = peft.inject_adapter_in_model(lora, whole.model)

    def logits(self, batch: list[Example]) -> Tensor:
        rows = [
            torch.tensor(each.prompt + [self._words[a] for a in each.actions[:-1]])
            for each in batch
        ]
        # Padding comes last, where causal attention keeps it from touching anything that is read.
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        hidden = self.body(tokens, use_cache=False).last_hidden_state
        read = [hidden[index, len(row) - READ_STEPS : len(row)] for index, row in enumerate(rows)]
        logits: Tensor = torch.stack(read) @ self._head.T
        return logits


def lora_pairs(body: Any) -> dict[str, tuple[Weights, Weights]]:
    return {
        f"model.{name}.weight": (
            layer.lora_A["default"].weight.detach().numpy(),
            layer.lora_B["default"].weight.detach().numpy(),
        )
        for name, layer in body.named_modules()
        if name.endswith(ADAPTED)
    }


def _batches(data: list[Example]) -> list[list[Example]]:
    """Examples of like length together, so that little time goes on padding."""
    ordered = sorted(data, key=lambda example: len(example.prompt))
    batches = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    return [batches[index] for index in torch.randperm(len(batches))]


def _fit(reader: _Reader, data: list[Example], progress: Progress) -> None:
    batches = _batches(data)
    weights = [weight for weight in reader.body.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=LEARNING_RATE, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(batches))
    for batch in progress.track(batches, description="adapter"):
        wanted = torch.tensor([example.actions for example in batch])
        loss = torch.nn.functional.cross_entropy(reader.logits(batch).transpose(1, 2), wanted)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()


def _agreement(reader: _Reader, data: list[Example]) -> Agreement:
    with torch.no_grad():
        right = sum(int(reader.logits([each])[0, 0].argmax()) == each.actions[0] for each in data)
    commonest = max(Counter(example.actions[0] for example in data).values())
    return Agreement(right / len(data), commonest / len(data))
