"""Build the extensions: every csrc/*.pyx, and the kernels once for each instruction set."""

import gc
import os
import platform
import runpy
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

GENERATED = Path("build/generated")
# Few x86-64 processors lack AVX2, so their copy is optimised less, which halves its build.
INSTRUCTION_SETS = {"baseline": ["-O3"]}
if platform.machine() in ("x86_64", "AMD64"):
    INSTRUCTION_SETS = {"avx2": ["-O3", "-mavx2", "-mfma"], "baseline": ["-O1"]}

# Neither floating-point flag changes a result: they let sqrt and comparisons be vectorised.
FLAGS = ["-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
# "address,undefined" or "thread".
SANITIZE = os.environ.get("FASTLR_SANITIZE")
SANITIZERS = [f"-fsanitize={SANITIZE}", "-fno-sanitize-recover=all", "-O1", "-g1"] * bool(SANITIZE)

typing_step = runpy.run_path("csrc/typing_step.py")


def extension(name: str, source: Path, flags: list[str], depends: list[str]) -> Extension:
    return Extension(
        name,
        [str(source)],
        include_dirs=[numpy.get_include(), "csrc", "."],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags + SANITIZERS,
        extra_link_args=SANITIZERS,
        depends=depends,
    )


def variant(translated: Extension, instructions: str) -> Extension:
    """A kernel module's C, under a name of its own for this instruction set."""
    name, (c_file,) = translated.name.rpartition(".")[2], translated.sources
    source = GENERATED / f"{name}_{instructions}.c"
    text = f'#define PyInit_{name} PyInit_{source.stem}\n#include "{c_file}"\n'
    typing_step["write"](source, text)
    flags = INSTRUCTION_SETS[instructions]
    return extension(f"fastlr.backends.{source.stem}", source, flags, [c_file])


def extensions() -> list[Extension]:
    kernels = [
        extension(f"fastlr.backends.{path.stem}", path, [], [])
        for path in typing_step["generate"](GENERATED)
    ]
    written = [
        extension(f"fastlr._{path.stem}", path, ["-O2", "-ftree-vectorize"], [])
        for path in Path("csrc").glob("*.pyx")
    ]
    gc.set_threshold(100_000)  # Cython makes many objects and little garbage.
    translated = cythonize(
        written + kernels,
        build_dir="build/c",
        nthreads=os.cpu_count(),
        quiet=True,
        include_path=[".", "csrc", str(GENERATED)],
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "boundscheck": bool(SANITIZE),
            "wraparound": False,
            "cdivision": True,
            "infer_types": True,
        },
    )
    written, kernels = translated[: len(written)], translated[len(written) :]
    return written + [variant(each, name) for name in INSTRUCTION_SETS for each in kernels]


class Build(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = os.cpu_count()
        if self.editable_mode:  # pip's own folder is new each time, so all would be built again.
            self.build_lib = f"build/lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"


if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": Build})
