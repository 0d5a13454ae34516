"""Fits a LoRA with which a language model answers in a few given words, one token each."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import peft
import torch
import transformers
from rich.progress import Progress
from torch import Tensor

from twinpilot.planners.lm.convert import Weights, write_adapter
from twinpilot.planners.lm.fetch import ModelUnavailableError, download, names_a_file
from twinpilot.runtime.errors import RunError, SettingError

RANK = 8
ALPHA = 16
ADAPTED = ("q_proj", "k_proj", "v_proj", "o_proj", "down_proj")
LEARNING_RATE = 1e-3


class Example(NamedTuple):
    """The prompt's tokens, and the answer as indices into the words."""

    prompt: list[int]
    answer: tuple[int, ...]


def published_files(model: str | None, key: str) -> Path:
    if model is None or names_a_file(model):
        raise SettingError(key, "an adapter is trained on a publisher's name, not on a file")
    try:
        return download(model)
    except ModelUnavailableError as error:
        raise RunError(str(error)) from None


class Student:
    """The run-time read-out, in torch: the logits of the words alone."""

    def __init__(
        self, folder: Path, words: Sequence[str], seed: int, adapted: Sequence[str] = ADAPTED
    ) -> None:
        torch.set_num_threads(1)  # the same result on any number of cores
        torch.manual_seed(seed)
        transformers.logging.disable_progress_bar()
        self._config = json.loads((folder / "config.json").read_text("utf-8"))
        tokenizer_file = str(folder / "tokenizer.json")
        self.encode = transformers.PreTrainedTokenizerFast(tokenizer_file=tokenizer_file).encode
        whole: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self._words = [self.encode(f" {word}")[0] for word in words]
        self._head = whole.lm_head.weight[self._words].detach()
        lora = peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=list(adapted))
        self._body = peft.inject_adapter_in_model(lora, whole.model)

    def logits(self, batch: Sequence[Example]) -> Tensor:
        """A row for each word of each answer, given the words before it."""
        rows = [
            torch.tensor(each.prompt + [self._words[word] for word in each.answer[:-1]])
            for each in batch
        ]
        # Padding comes last, where causal attention keeps it from touching anything that is read.
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        hidden = self._body(tokens, use_cache=False).last_hidden_state
        read = [hidden[i, len(each.prompt) - 1 : len(rows[i])] for i, each in enumerate(batch)]
        logits: Tensor = torch.cat(read) @ self._head.T
        return logits

    def fit(self, data: Sequence[Example], batch_size: int, progress: Progress) -> None:
        """One pass, so that nothing is learned by heart."""
        batches = _batches(data, batch_size)
        weights = [weight for weight in self._body.parameters() if weight.requires_grad]
        optimiser = torch.optim.AdamW(weights, lr=LEARNING_RATE, weight_decay=0, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(batches))
        for batch in progress.track(batches, description="adapter"):
            wanted = torch.tensor([word for example in batch for word in example.answer])
            loss = torch.nn.functional.cross_entropy(self.logits(batch), wanted)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            schedule.step()

    def right_words(self, example: Example) -> list[bool]:
        with torch.no_grad():
            chosen = self.logits([example]).argmax(dim=1).tolist()
        return [word == wanted for word, wanted in zip(chosen, example.answer, strict=True)]

    def write(self, out: Path, command: str) -> None:
        notes = {"twinpilot.command": command}
        write_adapter(lora_pairs(self._body), self._config, ALPHA, notes, out)


def lora_pairs(body: Any) -> dict[str, tuple[Weights, Weights]]:
    return {
        f"model.{name}.weight": (
            layer.lora_A["default"].weight.detach().numpy(),
            layer.lora_B["default"].weight.detach().numpy(),
        )
        for name, layer in body.named_modules()
        if hasattr(layer, "lora_A")
    }


def _batches(data: Sequence[Example], size: int) -> list[list[Example]]:
    """Examples of like length together, so that little time goes on padding."""
    ordered = sorted(data, key=lambda example: len(example.prompt) + len(example.answer))
    batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    return [batches[index] for index in torch.randperm(len(batches))]
