"""Package metadata lives here, not in pyproject.toml, because this is where colcon reads it."""

from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

# `colcon build --symlink-install` runs a link to this file, in a folder with no README.
README = Path(__file__).resolve().with_name("README.md")
LM = ["llama-cpp-python>=0.3.38,<0.4", "gguf>=0.17", "huggingface_hub>=0.30"]
SIM = ["gymnasium>=1.0", "highway-env>=1.10", "pybullet>=3.2.5", "matplotlib>=3.6"]
MAVLINK = ["pymavlink>=2.4.41", "pyserial>=3.5"]
CAN = ["python-can>=4.4", "cantools>=39"]
SUMO = ["eclipse-sumo==1.28.0", "libsumo==1.28.0", "sumolib==1.28.0"]  # they have to match
TRAIN = [
    "torch>=2.5,<2.14",  # a later one may lack the tracing ONNX exporter, which is deprecated
    "stable-baselines3>=2.4",
    "sb3-contrib>=2.4",
    "transformers>=4.56",
    "peft>=0.15",
    "tensorboard>=2.16",
]

setup(
    name="twinpilot",
    version="0.1.0",
    description="A learned policy, a verified planner and an independent gate for cars and drones",
    long_description=README.read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["twinpilot", "twinpilot.*"]),
    package_data={
        "twinpilot": ["py.typed", "scenarios/*"],
        "twinpilot.bench": ["data/*", "suites/*"],
        "twinpilot.nodes": ["*.xml"],
        "twinpilot.missions.preferences": ["*.txt"],
        "twinpilot.missions.reading": ["*.txt"],
        "twinpilot.records": ["page/*", "*.msgs"],
        "twinpilot.training.missions": ["*.txt"],
        "twinpilot.training.preferences": ["*.txt"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/twinpilot"]),
        ("share/twinpilot", ["package.xml"]),
        ("share/twinpilot/launch", glob("launch/*.launch.py")),
        ("share/twinpilot/rviz", glob("rviz/*.rviz")),
        # Console scripts would land in bin/ after pip, where `ros2 run` does not look.
        ("lib/twinpilot", glob("launch/executables/*")),
    ],
    install_requires=[
        "numpy>=1.26",
        # JetPack 6's onnxruntime-gpu is built for NumPy 1.
        "numpy<2; 'tegra' in platform_release and python_version < '3.11'",
        "numba>=0.61",
        # On a Jetson this would overwrite the GPU build.
        "onnxruntime>=1.19; platform_machine != 'aarch64' or sys_platform != 'linux'",
        "onnx>=1.16",
        "pydantic>=2.7",
        "msgspec>=0.19",
        "PyYAML>=6",
        "ruamel.yaml>=0.18",
        "charset-normalizer>=3.3",
        "filelock>=3.30",
        "platformdirs>=4",
        "Pillow>=10.1",
        "typer>=0.16",
        "rich>=13",
        "mcap>=1.5",
        "zstandard>=0.19",
        "rosbags>=0.11",
        "pymap3d>=3.1",
        "safetensors>=0.4",
    ],
    extras_require={
        "lm": LM,
        "sim": SIM,
        "train": TRAIN,
        "mavlink": MAVLINK,
        "can": CAN,
        "sumo": SUMO,
        "rotorpy": ["rotorpy>=3"],
        "ray": ["ray[client]>=2.40"],
    },
    entry_points={
        "console_scripts": ["twinpilot = twinpilot.cli.main:main"],
        "twinpilot.domains": [
            "highway = twinpilot.domains.highway:build",
            "generic = twinpilot.domains.generic:build",
            "navigation = twinpilot.domains.navigation:build",
            "grid = twinpilot.domains.grid:build",
        ],
        "twinpilot.planners": [
            "search = twinpilot.config.planning:search_planner",
            "routes = twinpilot.domains.navigation.routes:build",
            "table = twinpilot.domains.grid.planner:build",
            "writer = twinpilot.config.language:writing_planner",
        ],
        "twinpilot.vehicles": [
            "highway-env = twinpilot.sim.roads.highway_env:HighwaySimulator",
            "sumo = twinpilot.sim.roads.sumo:SumoSimulator",
            "gymnasium = twinpilot.sim.gymnasium:GymnasiumSimulator",
            "pybullet = twinpilot.sim.bullet:BulletSimulator",
            "frozenlake = twinpilot.sim.lake:LakeSimulator",
            "mavlink = twinpilot.vehicles.mavlink:MavlinkVehicle",
            "can = twinpilot.vehicles.can:CanVehicle",
        ],
        "twinpilot.guidance": [
            "rules = twinpilot.guidance.rules:build",
            "replay = twinpilot.guidance.replay:build",
            "lm = twinpilot.guidance.language:build",
        ],
        "twinpilot.proposers": [
            "lm = twinpilot.config.language:lm_proposer",
            "policy = twinpilot.config.planning:policy_proposer",
            "uniform = twinpilot.config.planning:uniform_proposer",
        ],
    },
)
