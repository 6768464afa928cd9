"""Build the extensions: the kernels once for each instruction set, and every csrc/*.pyx."""

import os
import platform
import runpy
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

GENERATED = Path("build/generated")
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() in ("x86_64", "AMD64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]

# Neither floating-point flag changes a result: they let sqrt and comparisons be vectorised.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
SANITIZE = bool(os.environ.get("FASTLR_SANITIZE"))
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if SANITIZE else []


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        name,
        [str(source)],
        include_dirs=[numpy.get_include(), "csrc"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags + SANITIZERS + (["-O1", "-g1"] if SANITIZE else []),
        extra_link_args=SANITIZERS,
    )


class ParallelBuild(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = os.cpu_count()


generate = runpy.run_path("csrc/typing_step.py")["generate"]
extensions = [
    extension(f"fastlr.backends._{source.stem}", source, INSTRUCTION_SETS[instructions])
    for source, instructions in generate(GENERATED, list(INSTRUCTION_SETS))
]
extensions += [extension(f"fastlr._{path.stem}", path, []) for path in Path("csrc").glob("*.pyx")]

setup(
    cmdclass={"build_ext": ParallelBuild},
    ext_modules=cythonize(
        extensions,
        build_dir="build/c",
        quiet=True,
        include_path=[".", "csrc", str(GENERATED)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "wraparound": False,
            "cdivision": True,
            "infer_types": True,
        },
    ),
)
