"""Whether the policy runs on the provider that is asked for, and acts there as in training."""

from __future__ import annotations

from pathlib import Path

from twinpilot.config.loading import BUILT_IN_POLICIES
from twinpilot.config.scenario import Scenario, explaining
from twinpilot.policies.network import Network
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError, SettingError
from twinpilot.runtime.vehicle import Finding


def policy_findings(scenario: Scenario, domain: Domain) -> list[Finding]:
    settings = scenario.settings.policy
    if settings.file in (*BUILT_IN_POLICIES, *domain.scripts):
        return [Finding("policy", f"'{settings.file}' is built in, and needs no provider")]
    file = Path(settings.file)
    with explaining(scenario.origins):
        try:
            Network(file, checked=False)  # a file that runs nowhere is no fault of this computer's
        except InputError as error:
            raise SettingError("policy", str(error).removeprefix("policy file ")) from None
    try:
        # `auto` has to pass over a provider that fails, as it would in a run.
        checked = settings.provider == "auto"
        network = Network(file, settings.provider, fp16=settings.fp16, checked=checked)
    except InputError as error:
        problem = str(error).removeprefix(f"policy file {file}: ")
        fix = "install onnxruntime for this GPU, or set policy.provider to cpu and fp16 to false"
        return [Finding("provider", problem, fix)]
    where = network.provider + " in fp16" * network.fp16
    chosen = ", chosen by auto" * (settings.provider == "auto")
    return [Finding("provider", f"{file.name} runs on {where}{chosen}"), _parity(network)]


def _parity(network: Network) -> Finding:
    parity, full_precision = network.parity(), "set policy.fp16 to false" * network.fp16
    if parity is None:
        return Finding("parity", "not checked: the file has no samples that repeat", full_precision)
    elsewhere = "set policy.provider to cpu" * (network.provider != "cpu")
    fix = full_precision or elsewhere or "the file has been altered; import the policy again"
    return Finding("parity", str(parity), "" if parity.passed else fix)
