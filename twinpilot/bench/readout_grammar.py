"""This rival in the suite `readout` is a module apart because it needs llama.cpp."""

from __future__ import annotations

import llama_cpp

from twinpilot.planners.lm.llama import LanguageModel
from twinpilot.runtime.domain import Wording
from twinpilot.runtime.types import Situation


class SamplingModel(LanguageModel):
    """A model that writes JSON through llama.cpp's grammar sampler, as llama-cpp-python does."""

    def write(self, wording: Wording, steps: int, situation: Situation) -> list[int]:
        prefix = self.tokens(wording.instructions, first=True)
        self.rewind(len(prefix))
        prompt, written = prefix + self.tokens(wording.describe(situation)), list[int]()
        rules = _grammar(wording.words, steps).encode()
        chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        allowed = llama_cpp.llama_sampler_init_grammar(self._vocabulary, rules, b"root")
        for sampler in (allowed, llama_cpp.llama_sampler_init_greedy()):
            llama_cpp.llama_sampler_chain_add(chain, sampler)
        while not (written and self._spelling(written[-1]).endswith("}")):
            self.logits(prompt + written)
            written.append(llama_cpp.llama_sampler_sample(chain, self._context, -1))
        llama_cpp.llama_sampler_free(chain)
        return written


def _grammar(words: tuple[str, ...], steps: int) -> str:
    """Write the GBNF for {"plan":["keep","left"]}, with no spaces."""
    moves = ' "," '.join(["move"] * steps)
    choices = " | ".join(rf'"\"{word}\""' for word in words)
    return rf'root ::= "{{\"plan\":[" {moves} "]}}"' + f"\nmove ::= {choices}"
