"""The real SmolLM2-135M-Instruct, through llama.cpp."""

import json
from itertools import islice

import numpy as np
import pytest
from support import flags, scene

from twinpilot.config.loading import SHIPPED, load_scenario
from twinpilot.planners.context import PlannerSettings
from twinpilot.planners.lm.fetch import download
from twinpilot.planners.protocols import StaleRequestError, never_stale

ADAPTER = SHIPPED / "highway.lora.gguf"
SHORT_AND_ASKING = {"sim.config.duration": 5, "pilot.triggers.uncertainty": 0}


@pytest.fixture
def new_proposer(gguf_file, domain):
    from twinpilot.planners.lm.llama import LanguageModel
    from twinpilot.planners.lm.proposer import LanguageModelProposer, apply_adapter

    def new(adapter=ADAPTER):
        model = LanguageModel(gguf_file)
        assert adapter is None or apply_adapter(model, adapter)
        return LanguageModelProposer(model, domain.wording)

    return new


@pytest.fixture(scope="module")
def published(gguf_file):
    return download(PlannerSettings().model, "tokenizer_config.json")


@pytest.mark.slow
def test_the_converted_model_and_adapter_give_the_logits_of_transformers(published, tmp_path):
    import peft
    import torch
    import transformers

    from twinpilot.planners.lm.convert import convert_model, write_adapter
    from twinpilot.planners.lm.llama import LanguageModel
    from twinpilot.training.lora import ADAPTED, lora_pairs

    text = "Plan the next moves.\n25|4,12|*-2|7: left keep"
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(published / "tokenizer.json")
    )
    tokens = tokenizer.encode(text)
    original = transformers.AutoModelForCausalLM.from_pretrained(published, dtype=torch.float32)

    def expected():
        return original(torch.tensor([tokens])).logits[0, -1].detach().numpy()

    convert_model(published, tmp_path / "f16.gguf", quantise=False)
    converted = LanguageModel(tmp_path / "f16.gguf")
    assert converted.tokens(text, first=True) == tokens
    chat = json.loads((published / "tokenizer_config.json").read_text())
    assert converted.chat_template == chat["chat_template"]
    plain = expected()
    assert np.abs(converted.logits(tokens) - plain).max() < 0.1

    torch.manual_seed(0)
    lora = peft.LoraConfig(r=4, lora_alpha=4, target_modules=list(ADAPTED), init_lora_weights=False)
    body = peft.inject_adapter_in_model(lora, original.model)
    config = json.loads((published / "config.json").read_text())
    write_adapter(lora_pairs(body), config, 4, {}, tmp_path / "lora.gguf")
    converted.rewind(0)
    assert converted.adapt(tmp_path / "lora.gguf")
    assert np.abs(expected() - plain).max() > 2
    assert np.abs(converted.logits(tokens) - expected()).max() < 0.15


@pytest.mark.slow
def test_the_adapter_makes_the_model_a_better_guide_than_any_constant(new_proposer, domain):
    from twinpilot.training.demonstrations import demonstrations

    cases = list(islice(demonstrations(load_scenario("highway"), domain, 4, seed=777), 80))
    wanted = np.array([case.actions[0] for case in cases])

    def agreement(proposer):
        priors = [proposer.prior(case.situation, 1, never_stale) for case in cases]
        return np.mean([prior.probabilities[0].argmax() for prior in priors] == wanted)

    constant = np.bincount(wanted).max() / len(wanted)
    assert agreement(new_proposer()) > max(constant, agreement(new_proposer(None))) + 0.1


def test_an_answer_is_remembered_and_owes_nothing_to_earlier_ones(new_proposer, domain):
    situation, fresh, used = scene((30, 1, 20), (60, 2, 22)), new_proposer(), new_proposer()
    used.prior(scene((30, 1, 20), (80, 2, 22)), 4, never_stale)
    with pytest.raises(StaleRequestError):
        used.prior(situation, 4, lambda: True)
    first, again = (used.prior(situation, 4, never_stale) for _ in range(2))
    assert (first.lm_queries, again.lm_queries) == (1, 0)
    (exchange,) = first.exchanges + again.exchanges
    assert exchange.prompt == domain.wording.instructions + domain.wording.describe(situation)
    assert exchange.reply.startswith(domain.wording.words[first.probabilities[0].argmax()])
    assert first.probabilities.sum(axis=1) == pytest.approx([1] * 4)
    assert (first.probabilities == fresh.prior(situation, 4, never_stale).probabilities).all()


def test_a_named_gguf_file_plans_with_no_network(here, gguf_file):
    settings = {**SHORT_AND_ASKING, "planner.model": gguf_file}
    summary = here.json("run", "highway", *flags(settings), HF_HUB_OFFLINE="1")
    assert summary["proposer"] == "lm"
    assert min(summary["lm_queries"], summary["plans_committed"]) > 0


def test_with_no_model_to_be_had_the_policy_proposes(here, tmp_path):
    nowhere = {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    done = here("run", "highway", "--json", *flags(SHORT_AND_ASKING), **nowhere)
    summary = json.loads(done.stdout)
    assert "no language model" in done.stderr
    assert (summary["proposer"], summary["lm_queries"]) == ("policy", 0)
    assert summary["plans_committed"] > 0
    assert list(tmp_path.glob("twinpilot/[!.]*")) == []


@pytest.mark.parametrize("key", ["planner.model", "planner.adapter"])
@pytest.mark.parametrize("share", [None, pytest.param(0, marks=pytest.mark.slow), 0.9])
def test_a_missing_or_cut_off_file_is_refused(here, gguf_file, tmp_path, key, share):
    file, whole = tmp_path / "bad.gguf", (gguf_file if "model" in key else ADAPTER).read_bytes()
    if share is not None:
        file.write_bytes(whole[: int(share * len(whole))])
    done = here("run", "highway", *flags({key: file}))
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert f"{key}: {file} {'does not exist' if share is None else 'is cut off'}" in done.stderr


def test_an_adapter_for_another_model_is_refused(here, gguf_file, tmp_path):
    from twinpilot.planners.lm.convert import write_adapter

    config = {"num_hidden_layers": 2, "hidden_size": 8, "vocab_size": 9}
    write_adapter({}, config, 1, {}, tmp_path / "other.gguf")
    done = here("run", "highway", *flags({"planner.adapter": tmp_path / "other.gguf"}))
    assert (done.returncode, "is for another model" in done.stderr) == (2, True)
