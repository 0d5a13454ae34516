"""Keeps thrust and rates apart from velocities, since a drone takes four values of either."""

from __future__ import annotations

from twinpilot.policies.description import ActionPart, ContinuousAction, Description
from twinpilot.policies.mapping import OutputMap
from twinpilot.policies.settings import OutputSettings
from twinpilot.runtime.domain import Domain
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.thrust_and_rates import GRAVITY_MPS2, NAMES

VELOCITIES = {"forward", "left", "up", "speed"}


def check_meaning(description: Description, output: OutputSettings, domain: Domain) -> None:
    """Refuse a policy of the other kind, and for thrust one that has not declared its kind."""
    if not hasattr(domain.settings, "rates"):  # the domain has only one kind of command
        return
    action = description.action
    own = action.names if isinstance(action, ContinuousAction) else ()
    declared = {*own, *(output.order or ())}
    if domain.actions.names != NAMES:
        if "thrust" in declared:
            raise InputError(
                "it gives thrust, and this vehicle takes velocities; set domain.rates, as the "
                "scenario uav-rates does"
            )
    elif declared & VELOCITIES or (description.trained_here and not own):
        raise InputError(
            "it gives velocities, and with domain.rates the drone takes thrust and body rates; "
            "fly it in a scenario without domain.rates, such as uav"
        )
    elif not declared:
        raise InputError(
            "it does not say what its values mean, which domain.rates needs; if they are thrust "
            f"and body rates, list them in its order, as policy.output.order: [{', '.join(NAMES)}]"
            ", or with --names at import"
        )


def check_thrust(action: ActionPart, output_map: OutputMap, domain: Domain) -> None:
    """Refuse a thrust whose bounds leave out a hover, as they do if its unit is another."""
    takes_thrust = hasattr(domain.settings, "rates") and domain.actions.names == NAMES
    if not (takes_thrust and isinstance(action, ContinuousAction)):
        return
    least, most = sorted(output_map.apply(each)[0] for each in action.bounds())
    if not least < GRAVITY_MPS2 < most:
        raise InputError(
            f"its thrust runs from {least:.3g} to {most:.3g} m/s², and a hover takes "
            f"{GRAVITY_MPS2}; convert it with policy.output.scale and offset: newtons by one over "
            "the mass, and 0 to 1 by the full thrust in m/s²"
        )
