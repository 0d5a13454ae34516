"""For each reader, good inputs and how they are read.

Each function takes a folder and gives `spoil(draw)`. That writes one spoiled input there, and gives
the function that reads it. Nothing is opened but files: no vehicle's link, and no language model.
"""

import hashlib
import io
import json
import re
import shutil
import zlib
from contextlib import closing, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import onnx
import yaml
from mcap.writer import Writer
from PIL import Image
from spoiling import NUMBERS, TEXTS, choice, spoiled, spoiled_bytes, spoiled_tree

from twinpilot import Policy
from twinpilot.cli.mission import mission
from twinpilot.config.building import (
    build_domain,
    build_gate,
    build_pilot,
    build_simulator,
    check_faults,
)
from twinpilot.config.loading import SHIPPED, load_scenario, recorded_scenario
from twinpilot.config.missions import build_intake
from twinpilot.config.planning import build_briefer
from twinpilot.config.vehicles import build_vehicle, vehicle_context
from twinpilot.maps import load_map
from twinpilot.planners.process import PlannerProcess
from twinpilot.processes.channel import frame
from twinpilot.records import encoding
from twinpilot.records.reader import Record
from twinpilot.records.report import render_report
from twinpilot.run.episodes import Run, run_in_process
from twinpilot.run.header import header_of
from twinpilot.run.replay import Replay, verify, what_if
from twinpilot.runtime import codec
from twinpilot.runtime.engagement import Cause, Mode, ModeChange
from twinpilot.runtime.errors import InputError
from twinpilot.runtime.journal import Entry, Notice
from twinpilot.runtime.types import (
    Briefing,
    Goal,
    Instruction,
    Mission,
    Plan,
    Proposal,
    Request,
    Reset,
    State,
    nanoseconds,
)
from twinpilot.runtime.vehicle import Incident
from twinpilot.sim.bullet.barn import load_barn
from twinpilot.sim.bullet.settings import BulletSettings
from twinpilot.training.importing.importer import import_policy
from twinpilot.training.importing.source import Options

ROOT = Path(__file__).parents[2]
FAULTS = [
    {"part": "sensors", "kind": "biased", "start": [0.4, 0.5], "duration": 0.1, "amount": 0.1},
    {"part": "commands", "kind": "delayed", "start": 0.5, "amount": 0.1},
]
SHORT_RUNS = {
    "highway-dense": {"sim.config.duration": 4, "mission.say": "max 100 km/h"},
    "rover": {
        "sim.time_limit": 0.6,
        "faults": FAULTS[1:],
        "mission.say": "go pad A; avoid crane",
    },
    "frozenlake": {},
}
OF_REAL_VEHICLES = [ModeChange(Mode.SHADOW, Cause.SHADOW, "a"), Incident("link_lost", "b")]


def _yaml(tree):
    return yaml.safe_dump(tree, sort_keys=False)


def _with_every_key(name):
    scenario = load_scenario(name)
    tree = scenario.settings.model_dump(mode="json")
    tree["domain"] |= build_domain(scenario).settings.model_dump(mode="json")
    if tree["vehicle"]["name"] == "pybullet":
        tree["sim"] = BulletSettings(**tree["sim"]).model_dump(mode="json")
    return tree | {"extends": str(name), "faults": FAULTS if scenario.simulated else []}


def _drive(loaded, domain):
    """Three ticks on the example state, since some values are first used in one."""
    pilot, gate = build_pilot(loaded, domain, 0), build_gate(loaded, domain)
    for event in (Reset(0), Goal(0, (5.0, 0.0))):
        pilot.handle(event, 0)
        gate.handle(event, 0)
    for now_ns in (nanoseconds(tick * domain.period_s) for tick in range(3)):
        state = State(0, now_ns, domain.sensors.example())
        proposal = pilot.handle(state, now_ns)[0]
        command = gate.handle(state, now_ns) or gate.handle(proposal, now_ns)
        assert "Error(" not in command.detail, command.detail  # the two of them catch everything
        pilot.handle(command, now_ns)


def scenario(folder):
    names = ["highway", "rover", "racecar", "uav", "frozenlake", "px4", "f1tenth"]
    trees = [*map(_with_every_key, [*names, ROOT / "examples/can/car.yaml"])]
    file = folder / "scenario.yaml"

    def build(block):
        loaded = load_scenario(file)
        loaded.model_dump_json()  # as for the planner's process
        domain = build_domain(loaded)
        check_faults(loaded, domain)
        if block in ("domain", "vehicle", "policy", "pilot", "gate"):
            _drive(loaded, domain)
        if loaded.settings.vehicle.name in ("mavlink", "can"):
            build_vehicle(loaded, vehicle_context(loaded, domain))
        elif loaded.simulated and block in ("sim", "vehicle"):
            with closing(build_simulator(loaded, domain)) as simulator:
                simulator.reset(0)

    def spoil(draw):
        tree = choice(draw, trees)
        block = choice(draw, [key for key in tree for _ in range(str(tree[key]).count(",") + 2)])
        text = spoiled(draw, tree[block], lambda value: _yaml({block: value}))
        base = b"" if block == "extends" else _yaml({"extends": tree["extends"]}).encode()
        file.write_bytes(base + text)
        return lambda: build(block)

    for tree in trees:  # the good ones have to pass, and whatever is compiled is compiled now
        file.write_text(_yaml(tree))
        build("domain")
        build("sim")
    return spoil


def site_map(folder):
    fields = {"image": "map.img", "resolution": 0.05, "origin": [-1.0, 2.0, 0.0], "negate": 0}
    fields |= {"occupied_thresh": 0.65, "free_thresh": 0.196, "mode": "scale"}
    grey, images = Image.fromarray(np.arange(120, dtype=np.uint8).reshape(10, 12) * 2), []
    for kind, modes in {
        "PPM": "L RGB I F 1", "PNG": "L RGBA P I;16", "BMP": "L RGB", "JPEG": "L CMYK",
        "TIFF": "L I F", "GIF": "P",
    }.items():  # fmt: skip
        for mode in modes.split():
            grey.convert(mode).save(image := io.BytesIO(), kind)
            images.append(image.getvalue())

    def spoil(draw):
        text, image = _yaml(fields).encode(), choice(draw, images)
        if choice(draw, [True, False]):
            text = spoiled(draw, fields, _yaml)
        else:
            image = spoiled_bytes(draw, image)
        (folder / "map.yaml").write_bytes(text)
        (folder / "map.img").write_bytes(image)
        return lambda: load_map(folder / "map.yaml", lambda note: None)

    return spoil


def barn(folder):
    world = {"radius": 0.075, "path_length": 11.2, "centres": [[-0.075, 0.075], [1, 2]]}
    file = folder / "worlds.jsonl"

    def spoil(draw):
        file.write_bytes(json.dumps(world).encode() + b"\n" + spoiled(draw, world, json.dumps))
        return lambda: load_barn(file)

    return spoil


def policy(folder):
    samples, file = ROOT / "tests/samples/v1", folder / "policy.onnx"
    files = [samples / "policy.onnx", samples / "recurrent.onnx", SHIPPED / "frozenlake.onnx"]
    models = [onnx.load(each) for each in (*files, SHIPPED / "rover.onnx")]
    descriptions = [json.loads(model.metadata_props[0].value) for model in models]
    drivers = [load_scenario(n, {"policy": file}) for n in ("highway", "frozenlake", "rover")]
    domains = {(domain := build_domain(each)).name: (each, domain) for each in drivers}

    def read(description):
        inputs = {each["name"]: np.zeros(each["shape"]) for each in description["inputs"]}
        alone = Policy(file)
        alone.reset()
        alone.act(inputs)
        if description.get("domain"):
            build_pilot(*domains[description["domain"]], 0)

    def spoil(draw):
        model, description = choice(draw, list(zip(models, descriptions, strict=True)))
        text = spoiled(draw, description, json.dumps).decode(errors="replace")
        model.metadata_props[0].value = text
        onnx.save(model, file)
        return lambda: read(description)

    for model, description in zip(models, descriptions, strict=True):
        onnx.save(model, file)
        read(description)
    return spoil


def bundle(folder):
    sample, copy = ROOT / "tests/samples/leapp", folder / "walker"
    fields = yaml.safe_load((sample / "walker.yaml").read_text())

    def read():
        import_policy(str(copy), folder / "policy.onnx", Options(), lambda warning: None)

    def spoil(draw):
        shutil.copytree(sample, copy, dirs_exist_ok=True)
        file = copy / choice(
            draw, ["walker.yaml"] * 6 + [each.name for each in sorted(sample.iterdir())]
        )
        good = file.read_bytes()
        bad = spoiled(draw, fields, _yaml) if file.suffix == ".yaml" else spoiled_bytes(draw, good)
        file.write_bytes(bad)
        if file.suffix == ".onnx":  # or none would get past its checksum
            sums = (hashlib.sha256(each).hexdigest() for each in (good, bad))
            (copy / "walker.yaml").write_text(_yaml(fields).replace(*sums))
        return read

    shutil.copytree(sample, copy, dirs_exist_ok=True)
    read()
    return spoil


def _short_runs():
    for name, settings in SHORT_RUNS.items():
        cheap = {"planner.proposer": "uniform", "planner.timeout": 300, "mission.model": None}
        eager = {"pilot.triggers.uncertainty": 0.01}
        run, entries = Run(load_scenario(name, settings | cheap | eager)), []
        run_in_process(run, entries.append)
        assert not any(isinstance(e.event, Briefing) and e.event.refusal for e in entries)
        entries += [Entry("vehicle", 1, 0, each) for each in OF_REAL_VEHICLES]
        yield run, entries


def _through_the_pipe(file, request):
    """From a real process, which says what is in the file and then waits."""
    notices, plan = [], None
    with closing(
        PlannerProcess(
            ["sh", "-c", 'cat "$0" >&0; exec sleep 60', str(file)], "", 60, notices.append
        )
    ) as planner:
        planner.send(request)
        while not any(each.code == "restart" or each.text == "done" for each in notices):
            plan = planner.poll(0.001) or plan
    return plan


def _packable(value):
    """Bring a tree within what MessagePack can hold: 64-bit integers and valid text."""
    if isinstance(value, dict):
        return {_packable(key): _packable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_packable(each) for each in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return min(max(value, -(2**63)), 2**64 - 1) if type(value) is int else value


def plan(folder):
    file, cases = folder / "planner.bin", []
    ready, done = (frame(Notice(*each)) for each in [("ready", ""), ("warning", "done")])
    for run, entries in _short_runs():
        pilot = build_pilot(run.scenario, build_domain(run.scenario), 0)
        heard = {e.number: e for e in reversed(entries) if e.stream == "pilot"}
        request = next(e.event for e in entries if isinstance(e.event, Request))
        first = next(e for e in entries if isinstance(e.event, Plan))
        cases.append((pilot, [heard[number] for number in sorted(heard)], request, first))

    def read(pilot, inputs, request, first):
        if (spoilt := _through_the_pipe(file, request)) is None:
            raise codec.CodecError("it was not taken for the plan")
        encoding.encode(replace(first, event=spoilt))  # or it would end the recording
        for entry in inputs:
            for output in pilot.handle(spoilt if entry is first else entry.event, entry.now_ns):
                assert not (isinstance(output, Proposal) and output.fault), output.fault

    def spoil(draw):
        case = choice(draw, cases)
        event = choice(draw, [case[-1].event] * 5 + [choice(draw, case[1]).event])
        rows = msgspec.msgpack.decode(codec.encode(event)[4:])
        body = spoiled(draw, rows, lambda tree: msgspec.msgpack.encode(_packable(tree)))
        packet = zlib.crc32(body).to_bytes(4, "little") + body  # or none would get past that
        file.write_bytes(ready + len(packet).to_bytes(4, "little") + packet + done)
        return lambda: read(*case)

    return spoil


def _stored_fields(event):
    plain = msgspec.to_builtins(event, enc_hook=lambda array: array.tolist())
    for key in plain.keys() & {"readings", "figures", "parts"}:
        plain[key] = [
            {"name": name, "shape": list(array.shape), "values": array.ravel().tolist()}
            for name, array in getattr(event, key).items()
        ]
    return json.loads(json.dumps(plain))


def _spoiled_entries(draw, entries):
    entries = list(entries)
    for _ in range(choice(draw, [1, 2, 4])):
        kind = choice(draw, list(dict.fromkeys(type(each.event) for each in entries)))
        at = choice(draw, [i for i, each in enumerate(entries) if type(each.event) is kind])
        entry, how = entries[at], choice(draw, range(8))
        if how == 0:
            entries.insert(choice(draw, range(len(entries))), entries.pop(at))
        elif how == 1:
            other = choice(draw, entries)
            entries[at] = replace(other, event=entry.event)
        else:
            plain = [entry.stream, entry.number, entry.now_ns, _stored_fields(entry.event)]
            spoilt = spoiled_tree(draw, plain)
            with suppress(Exception):  # only what a record can hold is of interest
                changed = encoding.entry_from(*spoilt[:3], codec.KINDS[kind], spoilt[3])
                encoding.encode(changed)
                entries[at] = changed
    return entries


def _mcap(header_text, messages):
    """Written here, so that the checksums are right for whatever is inside."""
    writer, channels = Writer(stream := io.BytesIO()), {}
    writer.start("ros2")
    writer.add_metadata("twinpilot", encoding.part_metadata(header_text, 1, []))
    for number, (topic, name, definition, data) in enumerate(messages):
        if (topic, definition) not in channels:
            schema = writer.register_schema(name, "ros2msg", definition)
            channels[topic, definition] = writer.register_channel(topic, "cdr", schema)
        writer.add_message(channels[topic, definition], number, data, number)
    writer.finish()
    return stream.getvalue()


def record(folder):
    file, runs = folder / "run.mcap", [(header_of(run), entries) for run, entries in _short_runs()]
    names = {encoding.type_name_of(entry) for _, entries in runs for entry in entries}
    definitions = {name: encoding.definition_of(name).encode() for name in names}

    def message(entry: Entry):
        name = encoding.type_name_of(entry)
        return [encoding.topic_of(entry), name, definitions.get(name, b""), encoding.encode(entry)]

    def read(settings):
        opened = Record(file)
        domain = build_domain(recorded_scenario(opened.header.get("scenario"), file))
        render_report(opened, domain, None).encode()
        replay = Replay(Record(file), settings)
        json.dumps(what_if(replay, settings) if settings else verify(replay), allow_nan=False)

    def spoil(draw):
        (header, entries), how = choice(draw, runs), choice(draw, range(8))
        text = spoiled(draw, header, json.dumps) if how < 2 else json.dumps(header).encode()
        messages = [*map(message, _spoiled_entries(draw, entries) if how > 3 else entries)]
        if how == 2:
            one, part = choice(draw, messages), choice(draw, [2, 3, 3])
            one[part] = spoiled_bytes(draw, one[part])
        data = _mcap(text.decode(errors="replace"), messages)
        file.write_bytes(spoiled_bytes(draw, data) if how == 3 else data)
        settings = choice(draw, [{}, {"gate.actuation_delay": 0.01}])
        return lambda: read(settings)

    for header, entries in runs:
        file.write_bytes(_mcap(json.dumps(header), map(message, entries)))
        read({})
    return spoil


PROGRAMS = [
    "go north tower, pad B; avoid crane; max 2 m/s; land",
    "repeat 2 { go each pad at 2 m facing north { wait 5 s; do photo } }; max 3 m; min 1 m",
    'go either "crane", charger at 1 m/s avoiding pad A; if failed { go home } else { do photo }',
    "go any order pad A, crane; avoid crane until pad A; avoid pad A after crane; stay in yard",
    "repeat until battery low { go charger; wait for not battery low within 9 s }; lane left",
    "repeat forever { go crane, charger }; whenever battery low { go home; do photo; resume }",
    "go crane; if battery low { land }; go yard; whenever not battery low { go home; land }",
]
_WORDS = [re.findall(r"\w+|\S", each.replace("m/s", "mps")) for each in PROGRAMS]


def _spoiled_program(draw):
    """With a few words or runs of words replaced, mostly by others of the syntax."""
    words = list(choice(draw, _WORDS))
    for _ in range(choice(draw, [0, 1, 1, 2, 4])):
        other = choice(draw, _WORDS)
        at, its = choice(draw, range(len(words) + 1)), choice(draw, range(len(other)))
        run = other[its : its + choice(draw, [1, 2, 5, 20])]
        odd = [str(choice(draw, choice(draw, [NUMBERS, TEXTS])))]
        words[at : at + choice(draw, [0, 1, 3])] = choice(draw, [run, run, run * 9, odd, []])
    clauses = [" ".join(choice(draw, _WORDS))] * choice(draw, [0, 0, 1])
    return re.sub(r'" (\w+) "', r'"\1"', "; ".join([" ".join(words), *clauses]))


def syntax(folder):
    areas = {"yard": {"box": [[-9, -9], [30, 9]]}}
    loaded = load_scenario("uav", {"mission.model": None, "domain.areas": areas})
    domain = build_domain(loaded)
    briefer, intake = build_briefer(loaded, domain, None), build_intake(loaded, domain)
    readings = {**domain.sensors.example(), "battery": np.ones(1)}

    def read(text, share):
        intake.call_in(text)
        said = Instruction(0, 1, text, Mission(), readings, ("photo",))
        briefing = briefer(said)()
        if briefing.refusal:
            raise InputError(briefing.refusal)
        assert codec.decode(codec.encode(briefing)) == [briefing]
        stages = briefing.automaton.stages
        if stages and stages[stage := int(share * len(stages))].kind != "end":
            under_way = replace(said, program=briefing.automaton.program, stage=stage)
            briefer(replace(under_way, text="avoid main gate until charger"))()
            briefer(replace(under_way, failure="it failed"))()

    def spoil(draw):
        text, share = _spoiled_program(draw), choice(draw, range(20)) / 20
        (folder / "instruction.json").write_text(json.dumps([text, share]))
        return lambda: read(text, share)

    read(PROGRAMS[1], 0)
    return spoil


def instructions(folder):
    file = folder / "instructions.jsonl"
    case = {"places": ["north tower", "pad A", "pad B", "crane", "charger", "yard"]}
    case |= {"skills": ["photo"], "events": ["battery low"], "assume": ["battery low"]}

    def read(as_json):
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
            mission(source=file, overrides=["mission.model=null"], as_json=as_json)

    def spoil(draw):
        line = case | {"text": _spoiled_program(draw)}
        whole = choice(draw, [True, False])
        file.write_bytes(json.dumps(line).encode() if whole else spoiled(draw, line, json.dumps))
        as_json = choice(draw, [True, False])
        return lambda: read(as_json)

    file.write_text(json.dumps(case | {"text": PROGRAMS[0]}))
    read(as_json=True)
    return spoil


def flight_plan(folder):
    file = folder / "flight.plan"
    rows = [
        (22, 0, 0, 0, None, 0, 0, 10),
        (16, 2, 0, 0, 90, 47.3971, 8.5451, 20),
        (178, 1, 2, -1, 0, 0, 0, 0),
        (206, 5, 0, 1, 0, 0, 0, 0),
        (4501, 0, 1, 0, 0, 47.3972, 8.5451, 20),
        (115, 45, 0, 0, 0, 0, 0, 0),
        (177, 2, 2, 0, 0, 0, 0, 0),
        (20, 0, 0, 0, 0, 0, 0, 0),
    ]
    items = [
        {"type": "SimpleItem", "doJumpId": at, "command": command, "frame": 3, "params": params}
        for at, (command, *params) in enumerate(rows, 1)
    ]
    items[3:5] = [{"type": "ComplexItem", "TransectStyleComplexItem": {"Items": items[3:5]}}]
    corners = [[47.396, 8.544], [47.396, 8.547], [47.399, 8.545]]
    fence = {
        "polygons": [{"inclusion": True, "polygon": corners}],
        "circles": [{"inclusion": False, "circle": {"center": [47.3968, 8.545], "radius": 3}}],
    }
    flight = {"items": items, "plannedHomePosition": [47.397, 8.545, 489], "hoverSpeed": 5}
    good = {"fileType": "Plan", "geoFence": fence, "mission": flight | {"vehicleType": 2}}

    def read():
        with redirect_stdout(io.StringIO()) as printed:
            mission(plan=file, as_json=True)
        if refusal := json.loads(printed.getvalue())["reason"]:
            raise InputError(refusal)

    def spoil(draw):
        file.write_bytes(spoiled(draw, good, json.dumps))
        return read

    file.write_text(json.dumps(good))
    read()
    return spoil


READERS = {
    "scenario": scenario,
    "map": site_map,
    "barn": barn,
    "policy": policy,
    "bundle": bundle,
    "plan": plan,
    "record": record,
    "syntax": syntax,
    "instructions": instructions,
    "flight_plan": flight_plan,
}
