"""Installs the checkout, its dependencies and the system libraries that they need."""

from __future__ import annotations

import ctypes.util
import fcntl
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

_TIMEOUT_S = 3600
_ROS_WITH_NUMPY_1 = ("humble", "iron", "jazzy", "kilted")
"""Their message libraries are compiled against NumPy 1."""


def _say(message: str) -> None:
    print(f"robot-stack: {message}", file=sys.stderr, flush=True)


def _succeeds(*command: str | Path, quiet: bool = False) -> bool:
    """Standard output is kept clear for the command's own."""
    output = subprocess.DEVNULL if quiet else sys.stderr.fileno()
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return result.returncode == 0


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Lets one installation into the folder at a time."""
    folder.mkdir(exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        for waited_s in range(_TIMEOUT_S):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if waited_s == 0:
                    _say("waiting for another installation to finish")
                time.sleep(1)
            else:
                yield
                return
    sys.exit(f"robot-stack: another installation keeps {folder} locked; stop it and try again.")


def install(root: Path, folder: Path, sourced_ros: str | None, *, testing: bool) -> None:
    _say(f"installing into {folder}; this takes a few minutes, once")
    _make_environment(folder, sourced_ros)
    _install_system_packages()
    with ThreadPoolExecutor(1) as beside:
        if testing:
            beside.submit(_install_browser)
        _install_python_packages(root, folder, sourced_ros, testing=testing)


def _install_python_packages(root: Path, folder: Path, sourced_ros: str | None, *, testing: bool) -> None:
    extras = ["sim", "policy", "pi0", "features", "lerobot", "console", "ray", *(["test"] if testing else [])]
    if sourced_ros is None and (sys.platform, platform.machine()) == ("linux", "x86_64"):
        extras.append("ros")
    # -E hides a sourced ROS's packages, which pip would take for ours.
    pip = [
        str(folder / "bin" / "python"),
        "-E",
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-compile",  # Most of what is installed is never imported.
        "--disable-pip-version-check",
    ]
    pins = root / "constraints.txt"
    # The pip that comes with Python 3.10 backtracks into packages that no longer build.
    _succeeds(*pip, "--constraint", str(pins), "pip")
    _prefer_cpu_torch(pip, pins)
    limits = ["numpy<2"] if sourced_ros in _ROS_WITH_NUMPY_1 else ["--constraint", str(pins)]

    def installs(*more: str) -> bool:
        return _succeeds(*pip, *limits, "--editable", f"{root}[{','.join([*extras, *more])}]")

    # evdev is compiled here, and pyrealsense2 has no wheel for some machines. The simulator needs neither.
    if not (sys.platform == "linux" and installs("hardware")):
        _say("installing without the drivers for real devices")
        if not installs():
            sys.exit("robot-stack: pip failed; fix what it says above, then run this again.")
        if sys.platform == "linux":
            _say(
                "the drivers for real devices did not install, so only `--rig sim` will work. "
                f"Fix what pip says above, delete {folder / '.installed'}, and run this again."
            )
    # The tests' peer. Its pin of NumPy below 2 is needless, and would hold everything else back.
    if testing and not _succeeds(*pip, "--no-deps", "openpi-client==0.1.2"):
        sys.exit("robot-stack: pip failed on openpi-client; fix what it says above, then run this again.")


def _make_environment(folder: Path, sourced_ros: str | None) -> None:
    if _succeeds(folder / "bin" / "python", "-m", "pip", "--version", quiet=True):
        return
    check = "import sys; assert sys.version_info >= (3, 10)" + ("; import rclpy" if sourced_ros else "")
    # A sourced ROS works only with the Python that it was built for, which is the system's.
    candidates = (sys.executable, "/usr/bin/python3")
    python = next((each for each in candidates if _succeeds(each, "-c", check, quiet=True)), None)
    if python is None:
        need = f"imports the rclpy of ROS 2 {sourced_ros}" if sourced_ros else "is version 3.10 or later"
        sys.exit(f"robot-stack: found no Python that {need}; set PYTHON to the path of one.")
    if not _succeeds(python, "-c", "import ensurepip", quiet=True):
        _apt_install("python3-venv", "to make an environment")
    if not _succeeds(python, "-m", "venv", folder):
        sys.exit(f"robot-stack: cannot make {folder}; fix what is said above, then run this again.")


def _prefer_cpu_torch(pip: list[str], pins: Path) -> None:
    """Without a GPU, the CUDA build is gigabytes for nothing."""
    if sys.platform != "linux" or _succeeds("nvidia-smi", "--list-gpus", quiet=True):
        return
    pin = next(line for line in pins.read_text().splitlines() if line.startswith("torch=="))
    if not _succeeds(*pip, "--no-deps", f"{pin}+cpu", quiet=True):
        _say(
            "pip's indexes have no CPU build of torch, so this takes the default one, of about 3 GB. "
            "To avoid that, press Ctrl-C and set PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds."
        )


def _install_system_packages() -> None:
    if sys.platform != "linux":
        return
    # libEGL is only a dispatcher, and renders nothing without a vendor's library.
    if not any(map(ctypes.util.find_library, ("OSMesa", "EGL_mesa", "EGL_nvidia"))):
        _apt_install("libosmesa6", "to render the simulator")
    if not ctypes.util.find_library("GL"):
        _apt_install("libgl1", "to render the simulator")
    for library, package in (("usb-1.0", "libusb-1.0-0"), ("udev", "libudev1")):
        if not ctypes.util.find_library(library):
            _apt_install(package, "for RealSense cameras")
    if not shutil.which("gcc"):
        _apt_install("build-essential", "to compile evdev, which reads pedals and gamepads")
    if not (Path(sysconfig.get_path("include")) / "Python.h").exists():
        _apt_install("python3-dev", "to compile evdev, which reads pedals and gamepads")


def _install_browser() -> None:
    if sys.platform == "linux" and not any(
        map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    ):
        _apt_install("chromium", "to test the pages in a browser")


def _apt_install(package: str, purpose: str) -> None:
    """Installs as root. Anyone else is told the command, and is never asked for a password."""
    if os.geteuid() == 0 and shutil.which("apt-get"):
        _say(f"installing {package} {purpose}")
        apt = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq")
        _succeeds(*apt, "update")
        if _succeeds(*apt, "install", "--yes", "--no-install-recommends", package):
            return
    _say(f"{package} is needed {purpose}; on Debian and Ubuntu run: sudo apt-get install {package}")
