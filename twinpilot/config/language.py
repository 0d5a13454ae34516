"""Builds the proposer and the planner that use a language model, in the planner's process."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from twinpilot.config.loading import SHIPPED
from twinpilot.extras import require_all
from twinpilot.planners.context import PlannerContext
from twinpilot.planners.lm.chat import Chat, PlanForm
from twinpilot.planners.lm.fetch import ModelUnavailableError, model_file, names_a_file
from twinpilot.planners.lm.server import ServerChat
from twinpilot.planners.lm.writer import DEFAULT_PROMPT, Nearest, Prompt, Writer
from twinpilot.planners.protocols import Planner, Proposer
from twinpilot.runtime.domain import Wording
from twinpilot.runtime.errors import InputError, SettingError

if TYPE_CHECKING:
    from twinpilot.planners.lm.llama import LanguageModel

WRITING_TOKENS = 4096  # for the prompt, its examples and every attempt


def lm_proposer(context: PlannerContext) -> Proposer:
    """Build the proposer `lm`, which asks the model how likely each action is."""
    settings, wording = context.settings, _wording(context, "planner.proposer")
    model = _load_model(context)
    from twinpilot.planners.lm.proposer import LanguageModelProposer, apply_adapter

    if settings.adapter and not apply_adapter(model, Path(settings.adapter)):
        if not Path(settings.adapter).is_relative_to(SHIPPED):
            raise SettingError("planner.adapter", f"{settings.adapter} is for another model")
        context.warn("the shipped adapter is for another model, so planner.model runs untuned")
    return LanguageModelProposer(model, wording)


def writing_planner(context: PlannerContext) -> Planner:
    """Build the planner `writer`, which has the model write whole plans."""
    settings, wording = context.settings, _wording(context, "planner.name")
    for key in settings.options:
        raise SettingError(f"planner.options.{key}", "unknown key; the writer has no options")
    form = PlanForm(wording.words, context.verifier.steps)
    text = settings.prompt or DEFAULT_PROMPT
    if "{situation}" not in text:
        raise SettingError("planner.prompt", "should say where to put {situation}")
    if settings.examples and "{examples}" not in text:
        raise SettingError("planner.prompt", "should say where to put {examples}")
    prompt = Prompt(text, wording, form, _examples(context))
    return Writer(context, open_chat(context, form), prompt, form)


def _wording(context: PlannerContext, key: str) -> Wording:
    if context.domain.wording is None:
        raise SettingError(key, "this domain has no wording for a language model")
    return context.domain.wording


def _examples(context: PlannerContext) -> Nearest | None:
    if not context.settings.examples:
        return None
    from twinpilot.guidance.replay import CaseStore

    try:
        paths = [Path(each) for each in context.settings.examples]
        return CaseStore.from_records(paths, context.domain).nearest
    except InputError as error:
        raise SettingError("planner.examples", str(error)) from None


def open_chat(context: PlannerContext, form: PlanForm) -> Chat:
    """Open a chat with the server if there is one, and else with the model in this process."""
    settings, adapter = context.settings, context.settings.adapter
    if adapter and Path(adapter).is_relative_to(SHIPPED):
        adapter = None  # it is inherited, and was tuned for the proposer's prompt
    if settings.server is not None:
        if adapter:
            raise SettingError("planner.adapter", "a server loads its own; set this to null")
        return ServerChat(settings.server, form, settings.timeout)
    try:
        model = _load_model(context, context_tokens=WRITING_TOKENS)
    except ModelUnavailableError as error:
        raise SettingError("planner.model", str(error)) from None
    from twinpilot.planners.lm.local import LocalChat
    from twinpilot.planners.lm.proposer import apply_adapter

    if adapter and not apply_adapter(model, Path(adapter)):
        raise SettingError("planner.adapter", f"{adapter} is for another model")
    return LocalChat(model, form)


def _load_model(context: PlannerContext, **sizes: Any) -> LanguageModel:
    settings = context.settings
    try:
        require_all("llama_cpp", "gguf")
    except InputError as error:
        if names_a_file(settings.model):
            raise
        raise ModelUnavailableError(str(error)) from None
    from twinpilot.planners.lm.llama import LanguageModel, can_offload

    model = LanguageModel(
        model_file(settings.model), settings.threads, settings.gpu_layers, **sizes
    )
    if settings.gpu_layers and not can_offload():
        context.warn("planner.gpu_layers: this llama.cpp has no GPU to use, so it runs on the CPU")
    return model
