"""Wraps llama.cpp's C interface, to turn tokens into logits with no token decoded twice.

llama-cpp-python's `Llama` class keeps no logits unless it keeps them for every position.
"""

from __future__ import annotations

import ctypes
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from twinpilot.planners.protocols import IsStale, StaleRequestError, never_stale
from twinpilot.runtime.errors import RunError, SettingError

CONTEXT_TOKENS = 512
ABORTED = 2
CALLS_PER_STALE_CHECK = 32  # llama.cpp asks whether to abort hundreds of times in one decode
SPECIAL = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL
    | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
    | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
)


def can_offload() -> bool:
    """Tell whether this build of llama.cpp has a GPU to put layers on."""
    return bool(llama_cpp.llama_supports_gpu_offload())


def shared_length(texts: Sequence[Sequence[int]]) -> int:
    """Return the number of tokens that all the texts begin with."""
    forks = (i for i, tokens in enumerate(zip(*texts, strict=False)) if len(set(tokens)) > 1)
    return next(forks, min(map(len, texts)))


class LanguageModel:
    """A GGUF model in llama.cpp, which keeps the tokens that it last decoded."""

    def __init__(
        self,
        file: Path,
        threads: int = 1,
        gpu_layers: int = 0,
        context_tokens: int = CONTEXT_TOKENS,
        *,
        block: str = "planner",
    ) -> None:
        """`block` is the part of the scenario that named the file."""
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL + 1)
        llama_cpp.llama_backend_init()
        placement = llama_cpp.llama_model_default_params()
        placement.n_gpu_layers = gpu_layers
        model = llama_cpp.llama_model_load_from_file(bytes(file), placement)
        if not model:
            problem = "is cut off or not a GGUF model" if file.is_file() else "does not exist"
            if gpu_layers and file.is_file() and can_offload():
                problem += ", or planner.gpu_layers is more than the GPU holds"
            raise SettingError(f"{block}.model", f"{file} {problem}; replace it, or name another")
        trained_tokens = llama_cpp.llama_model_n_ctx_train(model) or context_tokens
        self._context_tokens = min(context_tokens, trained_tokens)
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = options.n_batch = self._context_tokens
        options.n_ubatch = 64  # sizes the scratch memory
        options.n_threads = options.n_threads_batch = threads
        context = llama_cpp.llama_init_from_model(model, options)
        vocabulary = llama_cpp.llama_model_get_vocab(model)
        if not context or not vocabulary:
            raise SettingError(f"{block}.model", f"llama.cpp cannot run {file}; name another")
        self._model, self._context, self._vocabulary = model, context, vocabulary
        self._vocabulary_size = llama_cpp.llama_vocab_n_tokens(vocabulary)
        self._decoded: list[int] = []
        self._adapters: dict[Path, Any] = {}
        self._is_stale: IsStale = never_stale
        self._abort_calls = 0
        self._abort = llama_cpp.ggml_abort_callback(self._should_abort)
        llama_cpp.llama_set_abort_callback(context, self._abort, ctypes.c_void_p())

    @property
    def fingerprint(self) -> str:
        """An adapter has to share this: architecture, depth, width and vocabulary size."""
        text = ctypes.create_string_buffer(64)
        llama_cpp.llama_model_meta_val_str(self._model, b"general.architecture", text, len(text))
        depth = llama_cpp.llama_model_n_layer(self._model)
        width = llama_cpp.llama_model_n_embd(self._model)
        return f"{text.value.decode()}/{depth}/{width}/{self._vocabulary_size}"

    @property
    def chat_template(self) -> str:
        """This is the file's Jinja template, or empty if it has none."""
        template = llama_cpp.llama_model_chat_template(self._model, None)
        return (template or b"").decode(errors="replace")

    @property
    def ends(self) -> tuple[str, str]:
        """These are the spellings of the tokens that begin and end a text."""
        first = llama_cpp.llama_vocab_bos(self._vocabulary)
        return self._spelling(first), self._spelling(llama_cpp.llama_vocab_eos(self._vocabulary))

    def special_spellings(self) -> list[str]:
        """Return every piece of text that `tokens` could take for a special token."""
        return [
            self._spelling(token)
            for token in range(self._vocabulary_size)
            if llama_cpp.llama_vocab_get_attr(self._vocabulary, token) & SPECIAL
        ]

    def adapt(self, file: Path) -> bool:
        """Apply a LoRA, in the stead of any other. Returns whether llama.cpp could."""
        if file not in self._adapters:
            self._adapters[file] = llama_cpp.llama_adapter_lora_init(self._model, bytes(file))
        if not (adapter := self._adapters[file]):
            return False
        self.rewind(0)
        adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(adapter)
        scales = (ctypes.c_float * 1)(1.0)
        return not llama_cpp.llama_set_adapters_lora(self._context, adapters, 1, scales)

    def tokens(self, text: str, *, first: bool = False, special: bool = False) -> list[int]:
        """Tokenize a text. `first` puts in front whatever the model expects at the start.

        The spelling of a control token is plain text unless `special` is given.
        """
        data = text.encode()
        out = (llama_cpp.llama_token * (len(data) + 4))()
        count = llama_cpp.llama_tokenize(
            self._vocabulary, data, len(data), out, len(out), first, special
        )
        return list(out[:count])

    def piece(self, token: int) -> bytes | None:
        """Return a token's bytes, which may be part of a character, or None if it ends a reply."""
        if llama_cpp.llama_vocab_is_eog(self._vocabulary, token):
            return None
        # Given no room, llama.cpp returns minus the room that it needs.
        size = -llama_cpp.llama_token_to_piece(self._vocabulary, token, b"", 0, 0, False)
        out = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(self._vocabulary, token, out, size, 0, False)
        return out.raw

    def check_length(self, tokens: Sequence[int]) -> None:
        if len(tokens) > (limit := self._context_tokens):
            raise RunError(f"the prompt has {len(tokens)} tokens; the limit is {limit}")

    def logits(self, tokens: Sequence[int], is_stale: IsStale = never_stale) -> NDArray[np.float32]:
        """Return the next token's logits, which are valid until the next call."""
        self.check_length(tokens)
        kept = self._keep_shared_prefix(tokens)
        fresh = (llama_cpp.llama_token * (len(tokens) - kept))(*tokens[kept:])
        self._is_stale = is_stale
        status = llama_cpp.llama_decode(
            self._context, llama_cpp.llama_batch_get_one(fresh, len(fresh))
        )
        if status == ABORTED:
            raise StaleRequestError
        if status != 0:
            raise RunError(f"llama.cpp could not decode the prompt (status {status})")
        self._decoded = list(tokens)
        logits = llama_cpp.llama_get_logits_ith(self._context, -1)
        return np.ctypeslib.as_array(logits, (self._vocabulary_size,))

    def rewind(self, count: int) -> None:
        """Forget all but the first `count` tokens."""
        memory = llama_cpp.llama_get_memory(self._context)
        del self._decoded[count:]
        if memory and not llama_cpp.llama_memory_seq_rm(memory, 0, count, -1):
            llama_cpp.llama_memory_clear(memory, True)  # a recurrent model cannot forget in part
            self._decoded.clear()

    def _spelling(self, token: int) -> str:
        spelling = llama_cpp.llama_vocab_get_text(self._vocabulary, token) if token >= 0 else b""
        return spelling.decode(errors="replace")

    def _keep_shared_prefix(self, tokens: Sequence[int]) -> int:
        self.rewind(shared_length([self._decoded, tokens[:-1]]))
        return len(self._decoded)

    def _should_abort(self, _: object) -> bool:
        self._abort_calls += 1
        return self._abort_calls % CALLS_PER_STALE_CHECK == 0 and self._is_stale()
