# ruff: noqa: F821
# lit defines `config` and `lit_config`.
import os
import shutil
import sys

import lit.formats

here = os.path.dirname(__file__)
build = os.path.abspath(lit_config.params.get("build", os.path.join(here, "..", "build")))
llvm_tools = lit_config.params.get("llvm_tools", "/usr/lib/llvm-19/bin")

config.name = "Gradus"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".ir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = here
config.test_exec_root = os.path.join(build, "test")
config.environment["PATH"] = os.pathsep.join([os.path.join(build, "bin"), llvm_tools, os.environ["PATH"]])
config.environment["GRADUS_CACHE_DIR"] = os.path.join(build, "test", "kernels")
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
# A sanitized program reserves terabytes of addresses, and a sanitized library links only into such a program.
if log := lit_config.params.get("sanitizer_log"):
    config.available_features.add("sanitized")
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        config.environment[name] = f"{os.environ[name]}:log_path={log}"
config.substitutions.append(("%python", sys.executable))
config.substitutions.append(("%root", os.path.dirname(here)))
config.substitutions.append(("%write-tensors", f"{sys.executable} {here}/Inputs/write_tensors.py"))
if shutil.which("mpirun"):
    config.available_features.add("mpirun")
    # Ranks talk through shared memory or the loopback interface, and through nothing else.
    with open(os.path.join(here, "Inputs", "loopback.env")) as settings:
        config.environment.update(line.split("=") for line in settings.read().split())
else:
    lit_config.note("the tests of several ranks are skipped: they need Open MPI's mpirun")
