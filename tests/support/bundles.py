"""Exports a recurrent controller with the real `leapp`.

`samples/leapp` is what leapp 0.7.2 wrote for `export(Path("walker"))`. The bundle has a graph that
builds the observation, one for the network, and one that makes joint targets and gains.
"""

import torch
from torch import nn

JOINTS = ["hip", "knee"]
RATE_HZ = 50
KP, KD = [20.0, 30.0], [0.5, 0.75]


class Walker:
    """The source. Its hidden state and its last action both start away from zero."""

    def __init__(self):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.cell, self.head = nn.GRUCell(7, 4).eval(), nn.Linear(4, 2).eval()
        self.reset()

    def reset(self):
        self.hidden = torch.tensor([[0.9, -0.7, 0.5, -0.3]])
        self.last_action = torch.tensor([[0.25, -0.5]])

    def observe(self, joint_pos, command, last_action):
        return torch.cat([joint_pos - 0.1, 2 * command, last_action], dim=1)

    def think(self, observation, hidden):
        hidden = self.cell(observation, hidden)
        return self.head(hidden), hidden

    def targets(self, action):
        return 0.5 * action + 0.1

    @torch.no_grad()
    def act(self, joint_pos, command):
        given = (torch.tensor(each, dtype=torch.float32)[None] for each in (joint_pos, command))
        observation = self.observe(*given, self.last_action)
        self.last_action, self.hidden = self.think(observation, self.hidden)
        return self.targets(self.last_action)[0].numpy()


@torch.no_grad()
def export(folder, backends=("onnx-torchscript",) * 3):
    """Write the bundle `folder`, with a backend for each of its three graphs."""
    import leapp
    from leapp import GraphConfigs, InputKindEnum, OutputKindEnum, TensorSemantics, annotate

    def joints(name, values, kind):
        return TensorSemantics(name, values, kind, JOINTS)

    walker = Walker()
    leapp.start(folder.name, str(folder.parent))
    for _ in range(2):  # the second pass shows leapp the feedback between graphs
        positions = joints("joint_pos", torch.rand(1, 2), InputKindEnum.JOINT_POSITION)
        positions = annotate.input_tensors("observe", positions)
        others = {"command": torch.rand(1, 3), "last_action": walker.last_action}
        observation = walker.observe(positions, *annotate.input_tensors("observe", others))
        annotate.output_tensors("observe", {"observation": observation}, export_with=backends[0])

        observation = annotate.input_tensors("think", {"observation": observation})
        hidden = annotate.state_tensors("think", {"hidden": walker.hidden})
        walker.last_action, hidden = walker.think(observation, hidden)
        walker.hidden = annotate.update_state("think", {"hidden": hidden})
        annotate.output_tensors("think", {"action": walker.last_action}, export_with=backends[1])

        targets = walker.targets(annotate.input_tensors("drive", {"action": walker.last_action}))
        gains = [
            joints("kp", torch.tensor([KP]), OutputKindEnum.KP),
            joints("kd", torch.tensor([KD]), OutputKindEnum.KD),
        ]
        targets = joints("targets", targets, OutputKindEnum.JOINT_POSITION)
        annotate.output_tensors("drive", targets, static_outputs=gains, export_with=backends[2])
    leapp.stop()
    leapp.compile_graph(visualize=False, graph_configs=GraphConfigs(frequency=RATE_HZ))
