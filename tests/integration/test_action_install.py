"""Runs the install step of action.yml on a small package, since a build of sizetool takes minutes."""

import json
import os
import shlex
import sys

import yaml

from tests.support.commands import REPOSITORY, run_command, write_files

# An in-tree build backend. Like meson, it compiles with the job's variables, or else with `cc` from PATH.
BACKEND = """\
import os, subprocess, zipfile

def build_wheel(directory, *_, **__):
    subprocess.run("${CC:-cc} $CFLAGS $LDFLAGS main.c -o main && ./main", shell=True, check=True)
    with zipfile.ZipFile(f"{directory}/probe-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("probe.py", f'''import json, os
def main(): print(json.dumps([{dict(os.environ)!r}, dict(os.environ)]))''')
        wheel.writestr("probe-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: probe\\nVersion: 1")
        wheel.writestr("probe-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("probe-1.dist-info/entry_points.txt", "[console_scripts]\\nsizetool = probe:main")
        wheel.writestr("probe-1.dist-info/RECORD", "")
    return "probe-1-py3-none-any.whl"
"""
FILES = {
    "action/backend.py": BACKEND,
    "action/main.c": "int main(void) { return 0; }",
    "action/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
    "cross/cc": "#!/bin/sh\nexit 1",
    "tool cache/lib/library.c": "int get_status(void) { return 0; }",
    # Like setup-python's interpreter in a container, it starts only if LD_LIBRARY_PATH has its library.
    "tool cache/bin/python.c": """\
#include <unistd.h>
int get_status(void);
int main(int count, char **arguments) {
  arguments[0] = PYTHON;
  return get_status() || execv(PYTHON, arguments);
}
""",
}


def test_the_install_step_ignores_cross_compiling_variables_and_finds_libpython(tmp_path):
    write_files(tmp_path, FILES)
    (tmp_path / "cross/cc").chmod(0o755)
    prefix = tmp_path / "tool cache"
    run_command("gcc", "-shared", "-fPIC", "lib/library.c", "-o", "lib/libprobe.so", cwd=prefix)
    definition = f'-DPYTHON="{sys.executable}"'
    run_command("gcc", definition, *shlex.split("bin/python.c -Llib -lprobe -o bin/python"), cwd=prefix)
    job_variables = {
        "CC": "arm-none-eabi-gcc",
        "CFLAGS": "-mcpu=cortex-m4",
        "LDFLAGS": "--specs=nosys.specs",
        "AR": "arm-none-eabi-ar",
        "CC_LD": "arm-none-eabi-ld",
        "PKG_CONFIG_SYSROOT_DIR": "/sysroot",
        "PIP_NO_DEPS": "1",
        "PIP_TARGET": str(tmp_path / "target"),
        "PYTHONHOME": "/sysroot",
    }
    environment = (
        os.environ
        | job_variables
        | {
            "GITHUB_ACTION_PATH": str(tmp_path / "action"),
            "LD_LIBRARY_PATH": "/toolchain/lib",
            "PATH": f"{tmp_path}/cross:{os.environ['PATH']}",
            "PIP_NO_INDEX": "1",
            "PYTHON": str(prefix / "bin/python"),
            "RUNNER_TEMP": str(tmp_path),
        }
    )
    steps = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]
    (step,) = [each for each in steps if each.get("name") == "Install sizetool"]
    for _ in range(2):  # a job may use the Action twice
        run_command("bash", "-eo", "pipefail", "-c", step["run"], env=environment)

    output = run_command(tmp_path / "sizetool-venv/bin/sizetool", env=environment).stdout
    build_environment, check_environment = json.loads(output)
    assert not job_variables.keys() & build_environment.keys()
    assert build_environment["PIP_NO_INDEX"] == "1"
    assert check_environment["CFLAGS"] == "-mcpu=cortex-m4"
    assert check_environment["LD_LIBRARY_PATH"] == f"{prefix}/lib:/toolchain/lib"
