"""A dependency that is there but fails to load gets one line with the cure."""

import importlib
import sys
from functools import partial

import pytest

from twinpilot.config.plugins import load_plugin
from twinpilot.extras import require
from twinpilot.runtime.errors import InputError
from twinpilot.workers.jobs import perform

# As a module behaves that was built for another NumPy.
OLD_NUMPY = "raise ImportError('numpy.core.multiarray failed to import')"
NO_CUDNN = "raise OSError('libcudnn.so.9: cannot open shared object file: No such file')"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write(module, code):
        (tmp_path / f"{module}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setitem(sys.modules, module, None)  # so that the real one comes back
        del sys.modules[module]
        for name in [name for name in sys.modules if name.startswith(f"{module}.")]:
            monkeypatch.delitem(sys.modules, name)

    return write


@pytest.mark.parametrize(
    ("module", "code", "cure"),
    [
        ("onnxruntime", "raise ImportError", "pip install 'numpy[<>]"),
        ("pybullet", OLD_NUMPY, "pip install 'numpy[<>]"),
        ("numba", "raise ValueError('numpy.dtype size changed')", "pip install 'numpy[<>]"),
        ("torch", NO_CUDNN, r"install libcudnn\.so\.9 or add its folder"),
        ("llama_cpp", "raise RuntimeError('one;\\ntwo')", "--force-reinstall llama-cpp-python"),
        ("rclpy", "import rclpy._rclpy_pybind11", "the Python that ROS 2 was built for"),
        ("peft", "import what_it_needs", "--force-reinstall peft"),
    ],
)
def test_the_cause_and_the_cure_are_one_line(install, capsys, module, code, cure):
    install(module, code)
    with pytest.raises(InputError, match=f"^{module} is installed but fails to load") as failure:
        require(module)
    assert failure.match(rf"^[^;\n]*; [^;\n]*{cure}[^;\n]*$")
    assert capsys.readouterr().err == ""


def test_the_package_at_fault_is_named_wherever_it_is_imported(install):
    install("torch", NO_CUDNN)
    install("peft", "import torch")
    install("my_domain", "import peft")
    for attempt in (
        partial(require, "peft"),
        partial(load_plugin, "domains", "my_domain:build", "domain.name"),
        partial(perform, partial(importlib.import_module, "my_domain")),
    ):
        with pytest.raises(InputError, match=r"^torch is installed but fails to load \(OSError"):
            attempt()


def test_what_a_sound_module_prints_gets_through_then_and_later(install, capsys):
    install("peft", "import sys; log = sys.stderr; log.write('one ')")
    require("peft").log.write("two")
    assert capsys.readouterr().err == "one two"


def test_other_errors_are_left_as_they_are():
    with pytest.raises(ZeroDivisionError):
        perform(partial(divmod, 1, 0))


def test_the_doctor_gives_the_cure(install, here):
    install("onnxruntime", OLD_NUMPY)
    done = here("doctor", "rover")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "onnxruntime is installed but fails to load" in done.stderr
