"""A site on which missions are said, verified and run, with a vehicle that glides to its goals.

Intake, verifier, executor and skills are the real ones. There is no gate, policy or simulator.
"""

import math
from dataclasses import replace

from support import at
from support.rooms import Room
from twinpilot.config.missions import names_in
from twinpilot.missions.executor import MissionExecutor
from twinpilot.missions.intake import MissionIntake
from twinpilot.missions.reading.interpreter import Interpreter
from twinpilot.missions.settings import MissionSettings
from twinpilot.missions.verifier import MissionVerifier
from twinpilot.runtime.settings import PilotSettings
from twinpilot.runtime.skills import SimulatedSkills, Skills
from twinpilot.runtime.types import (
    Briefing,
    Goal,
    GoalChange,
    Halt,
    Instruction,
    Orders,
    Progress,
    Signal,
    Situation,
    SkillCall,
    State,
)

PLACES = {"A": [10, 0], "B": [20, 0], "C": [20, 10], "D": [0, 10]}
OUTCOMES = {"photo": "success", "grab": "failure", "call": "hang"}
MISSION = {
    "model": None,
    "skills": {name: {"simulated": each, "timeout": 3} for name, each in OUTCOMES.items()},
    "events": {"rain": {}, "alarm": {}, "low": {"when": "battery < 0.3"}},
    "patience": 60,
}
TICK_S, STRIDE_M = 0.5, 2.0


class Site:
    """`done` lists the places reached and the skills called. The vehicle cannot get to `shut`."""

    def __init__(self, body="rover", mission=None, planner=None, to_confirm="", **domain):
        self.room = Room(body, **{"places": PLACES} | domain)
        domain, settings = self.room.domain, MissionSettings(**MISSION | (mission or {}))
        self.names = names_in(settings, domain.missions.places)
        self.intake = MissionIntake(domain, self.names, to_confirm=to_confirm)
        self.read = lambda text: Interpreter(settings).read(text, self.names)
        self.selected = []
        self.verifier = MissionVerifier(domain, settings, self.names, planner, self.selected.append)
        self.executor = MissionExecutor(domain, PilotSettings(stuck=5), settings.thresholds)
        self.skills = Skills()
        self.skills.add(SimulatedSkills(OUTCOMES))
        self.pose, self.battery, self.shut = [0.0, 0.0, 1.2 * self.room.flies, 0.0], 1.0, set()
        self.now_ns, self.done, self.news, self.replies, self.briefings = 0, [], [], [], []
        self.intake.begin(0)
        self.executor.begin(0)
        self.run(TICK_S)

    @property
    def readings(self):
        x, y, z, yaw = self.pose
        return self.room.readings(x, y, yaw, z, battery=self.battery)

    def say(self, text):
        return self.carry_out(self.intake.hear(text, self.readings, self.now_ns))

    def order(self, text):
        reply = self.say(text)
        assert reply.accepted, reply.text
        return self

    def refusal(self, text):
        reply = self.say(text)
        assert not reply.accepted, reply.text
        return reply.text

    def stages(self, text):
        return self.order(text).briefings[-1].automaton.stages

    def confirm(self):
        outcome = self.intake.confirm(self.now_ns)
        self.carry_out(outcome)
        return outcome.refusal

    def signal(self, event, holds=True):
        self.executor.hear(Signal(0, event, holds))
        return self

    def run(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.now_ns += at(TICK_S)
            self._tick()
        return self

    def told(self, kind):
        return [each for each in self.news if isinstance(each, kind)]

    @property
    def fate(self):
        return self.told(GoalChange)[-1].fate

    def carry_out(self, outcome):
        for event in outcome.events:
            if isinstance(event, Goal | Orders | Halt):
                self.executor.obey(event)
        self.replies += filter(None, [outcome.reply])
        if outcome.instruction is None:
            return outcome.reply
        self.briefings.append(self._briefing(outcome.instruction))
        return self.carry_out(self.intake.receive(self.briefings[-1], self.now_ns))

    def _briefing(self, instruction: Instruction) -> Briefing:
        instruction = replace(instruction, skills=self.skills.names)
        if instruction.failure:
            return self.verifier.repair(instruction)
        return self.verifier.verify(instruction, self.read(instruction.text))

    def _tick(self):
        executor, readings = self.executor, self.readings
        self.intake.note(State(0, self.now_ns, readings))
        for result in self.skills.results(self.now_ns):
            executor.hear(result)
        still = self.room.domain.envelope.holding(readings)
        news = executor.settle(Situation(readings, still, executor.keeper.goal), 0, self.now_ns)
        self.news += news
        for each in news:
            if isinstance(each, Progress):
                self.carry_out(self.intake.follow(each, readings, self.now_ns))
            elif isinstance(each, SkillCall):
                self.done.append(each.skill)
                self.skills.ask(each)
                self.skills.start(self.now_ns)
        if not (executor.resting or self.intake.halted or executor.stage.name in self.shut):
            self._glide(executor.keeper.goal, executor.stage)

    def _glide(self, goal, stage):
        way_m = math.dist(self.pose[:2], goal[:2])
        share = STRIDE_M / way_m if way_m > 1.25 * STRIDE_M else 1  # so that it ends on the spot
        self.pose[:2] = [a + share * (b - a) for a, b in zip(self.pose[:2], goal, strict=False)]
        if share == 1:
            self.pose[2 : len(goal)] = goal[2:]
            self.done += [stage.name] * (stage.kind == "go" and way_m > 0)
