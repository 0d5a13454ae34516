"""Builds what rests on a language model, inside the planner's process."""

from __future__ import annotations

from pathlib import Path

from twinpilot.assembly.loading import SHIPPED
from twinpilot.extras import require_all
from twinpilot.planners.context import PlannerContext
from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file, names_a_file
from twinpilot.planners.protocols import Proposer
from twinpilot.runtime.errors import InputError, SettingError


def lm_proposer(context: PlannerContext) -> Proposer:
    settings, wording = context.settings, context.domain.wording
    if wording is None:
        raise SettingError("planner.proposer", "this domain has no wording for a language model")
    try:
        require_all("llama_cpp", "gguf")
    except InputError as error:
        if names_a_file(settings.model):
            raise
        raise ModelUnavailableError(str(error)) from None
    from twinpilot.planners.lm.llama import LanguageModel
    from twinpilot.planners.lm.proposer import LanguageModelProposer, apply_adapter

    model = LanguageModel(model_file(settings.model), settings.threads)
    if settings.adapter and not apply_adapter(model, Path(settings.adapter)):
        if not Path(settings.adapter).is_relative_to(SHIPPED):
            raise SettingError("planner.adapter", f"{settings.adapter} is for another model")
        context.warn("the shipped adapter is for another model, so planner.model runs untuned")
    return LanguageModelProposer(model, wording)
