"""Trains the LoRA adapters with which a language model proposes plans or reads instructions.

Either way the model answers in a few given words, each of which is one token.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import peft
import torch
import transformers
from rich.progress import Progress
from torch import Tensor

from twinpilot.config.building import build_domain
from twinpilot.config.scenario import Scenario
from twinpilot.missions.preferences import line as preference_line
from twinpilot.missions.reading import line as mission_line
from twinpilot.planners.lm.convert import WORDS_KEY, Weights, read_adapter, write_adapter
from twinpilot.planners.lm.fetch import ModelUnavailableError, download, names_a_file
from twinpilot.planners.lm.proposer import READ_STEPS
from twinpilot.runtime.errors import InputError, RunError, SettingError
from twinpilot.training.demonstrations import demonstrations
from twinpilot.training.missions import sentences as missions
from twinpilot.training.preferences import sentences as preferences

RANK = 8
ALPHA = 16
ADAPTED = ("q_proj", "k_proj", "v_proj", "o_proj", "down_proj")
LEARNING_RATE = 1e-3
PLAN_BATCH, PLAN_HELD_OUT_SHARE = 8, 0.05
READING_BATCH, READING_HELD_OUT_SHARE = 16, 0.01


class Job(NamedTuple):
    """What an adapter that reads sentences writes, what it learns from, and the layers it has."""

    words: Sequence[str]
    sentences: Callable[[int], Iterator[missions.Sentence]]
    adapted: Sequence[str]


JOBS = {
    "missions": Job(mission_line.WORDS, missions.sentences, (*ADAPTED, "gate_proj", "up_proj")),
    "preferences": Job(preference_line.WORDS, preferences.sentences, ADAPTED),
}


class Example(NamedTuple):
    """One training example: the prompt's tokens, and the answer as indices into the words."""

    prompt: list[int]
    answer: tuple[int, ...]


def published_files(model: str | None, key: str) -> Path:
    """Download the named model's original weights, and return their folder."""
    if model is None or names_a_file(model):
        raise SettingError(key, "an adapter is trained on a publisher's name, not on a file")
    try:
        return download(model)
    except ModelUnavailableError as error:
        raise RunError(str(error)) from None


class LoraModel:
    """A language model with a trainable LoRA. As at run time, it scores only the given words."""

    def __init__(
        self,
        folder: Path,
        words: Sequence[str],
        seed: int,
        adapted: Sequence[str] = ADAPTED,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        torch.set_num_threads(1)  # the same result on any number of cores
        torch.manual_seed(seed)
        transformers.logging.disable_progress_bar()
        self._config = json.loads((folder / "config.json").read_text("utf-8"))
        tokenizer_file = str(folder / "tokenizer.json")
        self.encode = transformers.PreTrainedTokenizerFast(tokenizer_file=tokenizer_file).encode
        whole: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            attn_implementation="eager",  # the fused kernel is slower on such short texts
        )
        self._words = [self.encode(f" {word}")[0] for word in words]
        self._head = whole.lm_head.weight[self._words].detach().float()
        config = peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=list(adapted))
        self._body = peft.inject_adapter_in_model(config, whole.model)
        self._dtype, self._vocabulary = dtype, " ".join(words)
        self._weights = [weight for weight in self._body.parameters() if weight.requires_grad]
        for weight in self._weights:
            weight.data = weight.data.float()  # or small updates would be rounded away

    def start_from(self, adapter: Path) -> None:
        """Take over the matrices of an adapter that was trained for the same job and model."""
        ours = lora_pairs(self._body)
        try:
            for name, pair in read_adapter(adapter, ours, self._config).items():
                for matrix, stored in zip(ours[name], pair, strict=True):
                    matrix[:] = stored
        except (OSError, ValueError, LookupError):
            raise InputError(
                f"--from {adapter}: it is no adapter of this model for this job"
            ) from None

    def logits(self, batch: Sequence[Example]) -> Tensor:
        """Return a row of logits for each word of each answer, given the words before it."""
        rows = [
            torch.tensor(each.prompt + [self._words[word] for word in each.answer[:-1]])
            for each in batch
        ]
        # Padding comes last, where causal attention keeps it from touching anything that is read.
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        with torch.autocast("cpu", torch.bfloat16, enabled=self._dtype == torch.bfloat16):
            hidden = self._body(tokens, use_cache=False).last_hidden_state.float()
        read = [hidden[i, len(each.prompt) - 1 : len(rows[i])] for i, each in enumerate(batch)]
        logits: Tensor = torch.cat(read) @ self._head.T
        return logits

    def fit(self, data: Sequence[Example], batch_size: int, progress: Progress) -> None:
        """Train for a single epoch, so that no example is memorised."""
        batches = _batches(data, batch_size)
        optimiser = torch.optim.AdamW(self._weights, lr=LEARNING_RATE, weight_decay=0, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(batches))
        for batch in progress.track(batches, description="adapter"):
            wanted = torch.tensor([word for example in batch for word in example.answer])
            loss = torch.nn.functional.cross_entropy(self.logits(batch), wanted)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(self._weights, 1.0)
            optimiser.step()
            schedule.step()

    def right_words(self, example: Example) -> list[bool]:
        """Say, for each word of the answer, whether the model would have chosen it."""
        with torch.no_grad():
            chosen = self.logits([example]).argmax(dim=1).tolist()
        return [word == wanted for word, wanted in zip(chosen, example.answer, strict=True)]

    def write(self, out: Path, command: str) -> None:
        notes = {"twinpilot.command": command, WORDS_KEY: self._vocabulary}
        write_adapter(lora_pairs(self._body), self._config, ALPHA, notes, out)


def lora_pairs(body: Any) -> dict[str, tuple[Weights, Weights]]:
    """Return the A and B matrices of each adapted layer, by the name of that layer's weight."""
    return {
        f"model.{name}.weight": (
            layer.lora_A["default"].weight.detach().numpy(),
            layer.lora_B["default"].weight.detach().numpy(),
        )
        for name, layer in body.named_modules()
        if hasattr(layer, "lora_A")
    }


def _batches(data: Sequence[Example], size: int) -> list[list[Example]]:
    """Batch examples of similar length together, so that little time goes on padding."""
    ordered = sorted(data, key=lambda example: len(example.prompt) + len(example.answer))
    batches = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    return [batches[index] for index in torch.randperm(len(batches))]


class Agreement(NamedTuple):
    """How often the model, and the commonest move, match the first move of the search's plan."""

    model: float
    constant: float


def train_plan_adapter(
    scenario: Scenario, out: Path, *, examples: int, seed: int, command: str, progress: Progress
) -> Agreement:
    """Train an adapter on the search's verified plans, and score it on held-out scenes."""
    domain = build_domain(scenario)
    folder = published_files(scenario.settings.planner.model, "planner.model")
    if (wording := domain.wording) is None:
        raise InputError(f"the domain '{domain.name}' has no wording for a language model")
    lora = LoraModel(folder, wording.words, seed)
    prefix = lora.encode(wording.instructions)
    plans = islice(demonstrations(scenario, domain, READ_STEPS, seed), examples)
    data = [
        Example(prefix + lora.encode(wording.describe(situation)), actions)
        for situation, actions in progress.track(plans, examples, description="verified plans")
    ]
    held_out = round(len(data) * PLAN_HELD_OUT_SHARE)
    lora.fit(data[held_out:], PLAN_BATCH, progress)
    lora.write(out, command)
    right = sum(lora.right_words(each)[0] for each in data[:held_out])
    commonest = max(Counter(each.answer[0] for each in data[:held_out]).values())
    return Agreement(right / held_out, commonest / held_out)


def train_reading_adapter(
    job: str,
    model: str | None,
    base: Path | None,
    out: Path,
    *,
    examples: int,
    seed: int,
    command: str,
    progress: Progress,
) -> float:
    """Train the adapter that reads missions or preferences, anew or on from the adapter `base`.

    Returns the share of held-out sentences, drawn from the same grammar, that it reads right.
    """
    folder = published_files(model, "mission.model")
    has_bfloat16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text("utf-8")
    dtype = torch.bfloat16 if has_bfloat16 else torch.float32
    words, sentences, adapted = JOBS[job]
    lora = LoraModel(folder, words, seed, adapted, dtype)
    if base is not None:
        lora.start_from(base)
    drawn = progress.track(islice(sentences(seed), examples), examples, description="sentences")
    data = [
        Example(lora.encode(mission_line.prompt(text)), tuple(map(words.index, line)))
        for text, line in drawn
    ]
    # The last ones, since the commonest short sentences all come early.
    held_out = max(1, round(len(data) * READING_HELD_OUT_SHARE))
    lora.fit(data[:-held_out], READING_BATCH, progress)
    lora.write(out, command)
    return sum(all(lora.right_words(each)) for each in data[-held_out:]) / held_out
