"""A thin layer on llama.cpp's C interface: tokens in, logits out, and no token decoded twice.

llama-cpp-python's `Llama` class keeps no logits unless it keeps them for every position.
"""

from __future__ import annotations

import ctypes
import logging
from collections.abc import Sequence
from pathlib import Path

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from twinpilot.planners.protocols import IsStale, StaleRequestError, never_stale
from twinpilot.runtime.errors import RunError, SettingError

CONTEXT_TOKENS = 512
ABORTED = 2
CALLS_PER_STALE_CHECK = 32  # llama.cpp asks whether to abort hundreds of times in one decode


class LanguageModel:
    def __init__(self, file: Path, threads: int = 1) -> None:
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL + 1)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(
            bytes(file), llama_cpp.llama_model_default_params()
        )
        if not model:
            problem = "is cut off or not a GGUF model" if file.is_file() else "does not exist"
            raise SettingError("planner.model", f"{file} {problem}; replace it, or name another")
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = options.n_batch = CONTEXT_TOKENS
        options.n_ubatch = 64  # sizes the scratch memory
        options.n_threads = options.n_threads_batch = threads
        context = llama_cpp.llama_init_from_model(model, options)
        vocabulary = llama_cpp.llama_model_get_vocab(model)
        if not context or not vocabulary:
            raise SettingError("planner.model", f"llama.cpp cannot run {file}; name another")
        self._model, self._context, self._vocabulary = model, context, vocabulary
        self._vocabulary_size = llama_cpp.llama_vocab_n_tokens(vocabulary)
        self._decoded: list[int] = []
        self._is_stale: IsStale = never_stale
        self._abort_calls = 0
        self._abort = llama_cpp.ggml_abort_callback(self._should_abort)
        llama_cpp.llama_set_abort_callback(context, self._abort, ctypes.c_void_p())

    @property
    def fingerprint(self) -> str:
        """Architecture, depth, width and vocabulary size, which an adapter has to share."""
        text = ctypes.create_string_buffer(64)
        llama_cpp.llama_model_meta_val_str(self._model, b"general.architecture", text, len(text))
        depth = llama_cpp.llama_model_n_layer(self._model)
        width = llama_cpp.llama_model_n_embd(self._model)
        return f"{text.value.decode()}/{depth}/{width}/{self._vocabulary_size}"

    def adapt(self, file: Path) -> bool:
        """Apply a LoRA, before the first decode. Returns whether llama.cpp could."""
        adapter = llama_cpp.llama_adapter_lora_init(self._model, bytes(file))
        if not adapter:
            return False
        adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(adapter)
        scales = (ctypes.c_float * 1)(1.0)
        return not llama_cpp.llama_set_adapters_lora(self._context, adapters, 1, scales)

    def tokens(self, text: str, *, first: bool = False) -> list[int]:
        """`first` puts in front whatever the model expects at the start of a text."""
        data = text.encode()
        out = (llama_cpp.llama_token * (len(data) + 4))()
        count = llama_cpp.llama_tokenize(
            self._vocabulary, data, len(data), out, len(out), first, False
        )
        return list(out[:count])

    def logits(self, tokens: Sequence[int], is_stale: IsStale = never_stale) -> NDArray[np.float32]:
        """The next token's logits, good until the next call."""
        if len(tokens) > CONTEXT_TOKENS:
            raise RunError(f"the prompt has {len(tokens)} tokens; the limit is {CONTEXT_TOKENS}")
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

    def _keep_shared_prefix(self, tokens: Sequence[int]) -> int:
        shared, most = 0, min(len(self._decoded), len(tokens) - 1)
        while shared < most and tokens[shared] == self._decoded[shared]:
            shared += 1
        self.rewind(shared)
        return len(self._decoded)

    def _should_abort(self, _: object) -> bool:
        self._abort_calls += 1
        return self._abort_calls % CALLS_PER_STALE_CHECK == 0 and self._is_stale()
