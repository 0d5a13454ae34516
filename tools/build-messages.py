"""Builds the test message packages, which have no wheels, into this virtual environment.

It calls ROS's generators and the compiler directly, and makes one library for each package, which
spares the dozen more wheels and most of the time that colcon would need.
"""

import importlib
import importlib.util
import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

PREFIX = Path(sys.prefix)
DEFINITIONS = Path(__file__).resolve().parent.parent / "tests/support/messages"
DEPENDENCIES = ["builtin_interfaces", "std_msgs", "geometry_msgs"]
DEPENDENCIES += ["action_msgs", "service_msgs", "unique_identifier_msgs"]  # of every action
MIDDLEWARE = ["rosidl_typesupport_fastrtps_c", "rosidl_typesupport_introspection_c"]
PYTHON_SUPPORT = "rosidl_typesupport_c"
GENERATORS = {
    "rosidl_generator_type_description": ("generate_type_hash",),
    "rosidl_generator_c": ("generate_c",),
    "rosidl_typesupport_fastrtps_c": ("generate_typesupport_fastrtps_c",),
    "rosidl_typesupport_introspection_c": ("generate_c",),
    "rosidl_typesupport_c": ("generate_c", MIDDLEWARE),
    "rosidl_generator_py": ("generate_py", [PYTHON_SUPPORT]),
}


def generate(source: Path, out: Path) -> None:
    from rosidl_adapter import convert_to_idl
    from rosidl_cli.command.helpers import generate_visibility_control_file

    files = [file.relative_to(source) for file in sorted(source.glob("*/*"))]
    idls = [convert_to_idl(source, source.name, file, out).relative_to(out) for file in files]
    arguments = {
        "package_name": source.name,
        "output_dir": str(out),
        "idl_tuples": [f"{out}:{idl}" for idl in idls],
        "type_description_tuples": [f"{idl}:{out / idl.with_suffix('.json')}" for idl in idls],
        "include_paths": [f"{name}:{PREFIX / 'share' / name}" for name in DEPENDENCIES],
        "target_dependencies": [],
    }
    (out / "msg").mkdir(exist_ok=True)  # for the headers below, also where there are only actions
    for generator, (function, *more) in GENERATORS.items():
        templates, file = PREFIX / "share" / generator / "resource", out.parent / "arguments.json"
        file.write_text(json.dumps(arguments | {"template_dir": str(templates)}))
        getattr(importlib.import_module(generator), function)(str(file), *more)
        for code in sorted(out.rglob("*__type_support.c")):  # two generators use this one name
            code.rename(code.with_name(f"{code.stem}_{generator}.c"))
        for template in templates.glob("*visibility_control.h.in"):
            generate_visibility_control_file(
                package_name=source.name,
                template_path=template,
                output_path=out / "msg" / template.stem,
            )


def link(out: Path, library: Path) -> None:
    includes = [out.parent, sysconfig.get_path("include"), np.get_include(), PREFIX / "include"]
    includes += (PREFIX / "include").iterdir()
    kinds = ["rosidl_generator_c", "rosidl_generator_py", PYTHON_SUPPORT, *MIDDLEWARE]
    libraries = [f"{name}__{kind}" for name in DEPENDENCIES for kind in kinds]
    libraries += [PYTHON_SUPPORT, *MIDDLEWARE, "rosidl_runtime_c", "rcutils", "fastcdr", "stdc++"]
    command = ["gcc", "-shared", "-fPIC", "-w", "-o", library, *(f"-I{each}" for each in includes)]
    command += [*out.rglob("*.c"), *out.rglob("*.cpp"), f"-L{PREFIX / 'lib'}"]
    subprocess.run([*command, *(f"-l{name}" for name in libraries)], check=True)


def install(source: Path, scratch: Path) -> None:
    name = source.name
    out, package = scratch / name, Path(sysconfig.get_path("platlib")) / name
    library = f"{name}_s__{PYTHON_SUPPORT}.so"
    generate(source, out)
    link(out, out / library)
    (out / "__init__.py").touch()
    for kind in MIDDLEWARE:  # ROS loads each of these by its own name
        alias = PREFIX / "lib" / f"lib{name}__{kind}.so"
        alias.unlink(missing_ok=True)
        alias.symlink_to(package / library)
    shutil.copytree(out, package)


if __name__ == "__main__":
    # An official ROS has these packages in apt, and they should be installed from there.
    if importlib.util.find_spec("ros_wheels_bootstrapper"):
        for each in sorted(DEFINITIONS.iterdir()):
            if not importlib.util.find_spec(each.name):
                print(f"Building {each.name}")
                with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
                    install(each, Path(folder))
