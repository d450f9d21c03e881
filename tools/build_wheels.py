"""Builds the source archive, the wheel without a library, and the manylinux wheel into dist/.

`make wheels` runs it, with the compiler that it has installed.
"""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
BUILD = ROOT / "build" / "wheels"
DIST = ROOT / "dist"
PLATFORM = "manylinux_2_28_x86_64"
TORCH_LIBRARIES = ["libc10.so", "libtorch_cpu.so"]


def run(*command: object, **variables: str) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    subprocess.run([*map(str, command)], check=True, env=os.environ | variables | {"PATH": path})


def unpack_torch(version: str) -> Path:
    """Only the headers and the libraries that we link, which are a tenth of an installation."""
    folder = BUILD / f"torch-{version}" / "torch"
    if not folder.exists():
        wanted = ("torch/include/", *(f"torch/lib/{name}" for name in TORCH_LIBRARIES))
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            run("pip", "download", "--quiet", "--no-deps", "--dest", scratch, f"torch=={version}")
            with zipfile.ZipFile(*Path(scratch).iterdir()) as wheel:
                wheel.extractall(scratch, [n for n in wheel.namelist() if n.startswith(wanted)])
            Path(scratch, "torch").rename(folder)
    return folder


def build_target(toolchain: Path, folder: Path, torch: Path, target: str, *options: str) -> None:
    run(
        *["cmake", f"-S{ROOT}", f"-B{folder}", "-GNinja", f"-DCMAKE_PREFIX_PATH={torch}"],
        f"-DCMAKE_CXX_COMPILER={toolchain}/gcc/bin/x86_64-conda-linux-gnu-g++",
        # What the platform's old libstdc++ has is taken from it, and the rest is linked in, hidden.
        f"-DCMAKE_CXX_STANDARD_LIBRARIES={toolchain}/runtime/lib/libstdc++.so.6",
        "-DCMAKE_SHARED_LINKER_FLAGS=-static-libstdc++ -Wl,--exclude-libs,libstdc++.a",
        "-DTORCH_PADDLE_USE_CUDA=OFF",
        *options,
    )
    run("cmake", "--build", folder, "--target", target)


def add_library(toolchain: Path, kernels: Path, package: Path, version: str) -> None:
    torch = unpack_torch(version)
    folder = torch.with_name("cmake")
    build_target(toolchain, folder, torch, "torch_paddle", f"-DTORCH_PADDLE_CPU_KERNELS={kernels}")
    prefix = package / "prebuilt" / f"torch-{version.rpartition('.')[0]}"
    run("cmake", "--install", folder, "--prefix", prefix)
    # The compiler has recorded its own folder.
    run("patchelf", "--remove-rpath", prefix / "lib" / "libtorch_paddle.so")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("toolchain", type=Path, help="the folder with gcc/ and runtime/")
    parser.add_argument("versions", nargs="+", help="of torch, one for each minor version")
    arguments = parser.parse_args()
    toolchain = arguments.toolchain.resolve()

    shutil.rmtree(DIST, ignore_errors=True)
    run(sys.executable, "-m", "build", "--quiet", "--no-isolation", ROOT, TORCH_PADDLE_NATIVE="0")

    # The kernels use nothing of torch, so one build of them serves every version.
    build_target(toolchain, BUILD / "common", unpack_torch(arguments.versions[0]), "cpu_kernels")
    kernels = BUILD / "common" / "kernels" / "libcpu_kernels.a"

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        run("wheel", "unpack", "--dest", scratch, *DIST.glob("*.whl"))
        (tree,) = Path(scratch).iterdir()
        add = functools.partial(add_library, toolchain, kernels, tree / "torch_paddle")
        list(pool.map(add, arguments.versions))
        run("wheel", "pack", "--dest-dir", scratch, tree)
        run(
            *["auditwheel", "repair", "--only-plat", "--plat", PLATFORM, "--wheel-dir", DIST],
            # torch has loaded these before we are, and a second libgomp would be a second pool.
            *(f"--exclude={name}" for name in [*TORCH_LIBRARIES, "libgomp.so.1"]),
            *Path(scratch).glob("*.whl"),
        )


if __name__ == "__main__":
    main()
