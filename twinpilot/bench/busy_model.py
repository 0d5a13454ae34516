"""Keeps the language model busy in a process of its own, on the GPU if it can be."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from twinpilot.extras import require_all
from twinpilot.planners.context import PlannerSettings
from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file
from twinpilot.processes.supervisor import end_with_parent, start_child
from twinpilot.runtime.errors import InputError

ALL_LAYERS = 9999
PROMPT = "Goal: ahead. Free: left 2 m, ahead 5 m, right 1 m. Move:"


class ModelNotBusyError(Exception):
    """The model could not be started, or did not keep running."""


@dataclass
class BusyModel:
    """`prompts` counts those that it has read, once it has been stopped."""

    device: str
    prompts: int = 0


@contextmanager
def busy_model(settings: PlannerSettings) -> Iterator[BusyModel]:
    """Have the planner's model read one prompt after another while the block runs."""
    program = f"from {__name__} import main; main(*sys.argv[2:])"
    arguments = [settings.model, str(settings.threads), str(settings.gpu_layers or ALL_LAYERS)]
    with start_child(program, "twinpilot-model", arguments, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        try:
            said = child.stdout.readline().decode().strip()
            if said not in ("CPU", "GPU"):
                raise ModelNotBusyError(said or "its process ended")
            yield (model := BusyModel(said))
            if child.poll() is not None:
                raise ModelNotBusyError("its process ended during the timing")
        finally:
            child.kill()
        model.prompts = len(child.stdout.read())


def main(name: str, threads: str, gpu_layers: str) -> None:
    """Print the device or else the problem on a line, and then a dot for each prompt."""
    end_with_parent()
    try:
        require_all("llama_cpp", "gguf")
        from twinpilot.planners.lm.llama import LanguageModel, can_offload

        model = LanguageModel(model_file(name), int(threads), int(gpu_layers))
    except (InputError, ModelUnavailableError) as error:
        print(error)
        return
    tokens = model.tokens(PROMPT, first=True)
    model.logits(tokens)
    print("GPU" if can_offload() else "CPU", flush=True)
    while True:
        model.rewind(0)  # or it would keep all that it has read
        model.logits(tokens)
        print(end=".", flush=True)
