"""Asks a GGUF model in this process for a plan or for text, through its own chat template.

The grammar of a plan is so small that it is applied by choice: the model is asked only where the
texts that are allowed part ways, and the punctuation between is decoded in one go.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from twinpilot.planners.lm.chat import Moves, NoReplyError, PlanForm, messages
from twinpilot.planners.lm.llama import LanguageModel, shared_length
from twinpilot.planners.protocols import IsStale, StaleRequestError, never_stale
from twinpilot.runtime.errors import RunError, SettingError

BLOCK_TOKENS = 32
# For a file that has its tokens but no template.
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\\n' }}"
)


class Conversation:
    """A local model that is spoken to through its chat template, with thinking turned off."""

    def __init__(self, model: LanguageModel, block: str = "planner") -> None:
        """`block` is the part of the scenario that named the model."""
        self._model, key = model, f"{block}.model"
        special = [each for each in model.special_spellings() if len(each.strip()) > 1]
        self._control = re.compile("|".join(map(re.escape, special)) or "(?!)")
        self._blocks: list[int] = []
        if not model.chat_template and "<|im_start|>" not in special:
            raise SettingError(key, "it has no chat template; name an instruct model")
        self._start, end = model.ends
        try:
            self._formatter = Jinja2ChatFormatter(model.chat_template or CHATML, end, self._start)
            self.rendered(["question", "answer", "question"])
        except Exception as error:  # a template is a program, and can raise anything
            problem = f"its chat template does not work ({error!r:.200}); name another model"
            raise SettingError(key, problem) from None

    def complete(self, turns: Sequence[str], opening: str, ending: str, most_tokens: int) -> str:
        """Have the reply begin with `opening`, and return the likeliest text from there on.

        It stops before `ending`, at the model's own end, or after `most_tokens`. This raises
        `NoReplyError` if the model has no room for the prompt and the reply.
        """
        tokens = self.tokens(self.rendered(turns) + opening)
        try:
            self.prefill(tokens, never_stale)
            written = self._greedy(tokens, ending.encode(), most_tokens)
        except RunError as error:
            raise NoReplyError(str(error)) from None
        return written.decode(errors="replace")

    def rendered(self, turns: Sequence[str]) -> str:
        """Return the prompt for `turns`, which ends where the model's reply begins."""
        said: Any = messages(turns, self._control)
        return self._formatter(messages=said, enable_thinking=False).prompt

    def tokens(self, text: str) -> list[int]:
        """Tokenize a text that begins with a rendered prompt."""
        begun = bool(self._start) and text.startswith(self._start)
        return self._model.tokens(text, first=not begun, special=True)

    def prefill(self, prompt: list[int], give_up: IsStale) -> None:
        """Decode the prompt in whole blocks, and reuse whole blocks alone.

        Rounding depends on how tokens are batched. This way an answer owes nothing to the prompts
        before it, and what they share with this one is still decoded only once.
        """
        self._model.check_length(prompt)
        kept = shared_length([self._blocks, prompt[:-1]]) // BLOCK_TOKENS * BLOCK_TOKENS
        self._model.rewind(kept)
        self._blocks = prompt[:kept]
        for end in range(kept + BLOCK_TOKENS, len(prompt), BLOCK_TOKENS):
            self._model.logits(prompt[:end], give_up)
            self._blocks = prompt[:end]

    def _greedy(self, prompt: list[int], ending: bytes, most_tokens: int) -> bytes:
        tokens, written = list(prompt), b""
        for _ in range(most_tokens):
            tokens.append(int(self._model.logits(tokens, never_stale).argmax()))
            if (piece := self._model.piece(tokens[-1])) is None:
                break
            written += piece
            if ending and ending in written:
                return written.partition(ending)[0]
        return written


class LocalChat:
    """A chat with a local model, whose every reply is a well-formed plan."""

    def __init__(self, model: LanguageModel, form: PlanForm) -> None:
        self._model, self._form, self._conversation = model, form, Conversation(model)

    def reply(self, turns: Sequence[str], failed: Collection[Moves], give_up: IsStale) -> str:
        prompt, moves = self._conversation.rendered(turns), Moves()
        tokens = self._conversation.tokens
        try:
            self._conversation.prefill(tokens(prompt), give_up)
            while len(moves) < self._form.steps:
                longer = [(*moves, move) for move in range(len(self._form.words))]
                allowed = [each for each in longer if not self._must_fail(each, failed)] or longer
                texts = {each: prompt + self._form.beginning(each) for each in allowed}
                moves = self._choose({each: tokens(texts[each]) for each in texts}, give_up)
        except RunError as error:
            raise NoReplyError(str(error)) from None
        return self._form.write(moves)

    def _must_fail(self, moves: Moves, failed: Collection[Moves]) -> bool:
        """Tell whether every plan that begins with `moves` is known to fail.

        Left to itself, a small model answers a complaint with the same plan again.
        """
        if moves in failed or not any(each[: len(moves)] == moves for each in failed):
            return moves in failed
        return all(self._must_fail((*moves, move), failed) for move in range(len(self._form.words)))

    def _choose(self, options: Mapping[Moves, list[int]], give_up: IsStale) -> Moves:
        """Follow the likeliest token at each fork until one option is left."""
        while len(options) > 1:
            if give_up():
                raise StaleRequestError
            fork = shared_length(list(options.values()))
            logits = self._model.logits(next(iter(options.values()))[:fork], give_up)
            best = max((tokens[fork] for tokens in options.values()), key=logits.__getitem__)
            options = {moves: tokens for moves, tokens in options.items() if tokens[fork] == best}
        return next(iter(options))
