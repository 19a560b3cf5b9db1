"""Installs the checkout, its dependencies and the system libraries that they need."""

from __future__ import annotations

import ctypes.util
import fcntl
import os
import platform
import shutil
import sys
import sysconfig
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from install_log import TIMEOUT_S, InstallLog, say

_ROS_WITH_NUMPY_1 = ("humble", "iron", "jazzy", "kilted")
"""Their message libraries are compiled against NumPy 1."""


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Lets one installation into the folder at a time."""
    folder.mkdir(exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        for waited_s in range(TIMEOUT_S):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if waited_s == 0:
                    say("waiting for another installation to finish")
                time.sleep(1)
            else:
                yield
                return
    sys.exit(f"robot-stack: another installation keeps {folder} locked; stop it and try again.")


def install(root: Path, folder: Path, sourced_ros: str | None, *, testing: bool) -> None:
    log = InstallLog(folder / "install.log")
    say(f"installing; this takes a few minutes, once. The log is {log.path}")
    try:
        with log.showing_progress():
            log.step = "Step 1 of 4: a Python environment"
            _make_environment(log, folder, sourced_ros)
            log.step = "Step 2 of 4: system libraries"
            _install_system_packages(log)
            with ThreadPoolExecutor(1) as beside:
                if testing:
                    beside.submit(_install_browser, log)
                _install_python_packages(log, root, folder, sourced_ros, testing=testing)
    except KeyboardInterrupt:
        say("the installation was stopped; run this again to finish it.")
        sys.exit(130)
    say(f"installed in {log.elapsed()}")


def _install_python_packages(
    log: InstallLog, root: Path, folder: Path, sourced_ros: str | None, *, testing: bool
) -> None:
    extras = ["sim", "policy", "pi0", "features", "lerobot", "bags", "console", "ray"]
    if testing:
        extras.append("test")
    if sourced_ros is None and (sys.platform, platform.machine()) == ("linux", "x86_64"):
        extras.append("ros")
    # -E hides a sourced ROS's packages, which pip would take for ours.
    pip = [
        str(folder / "bin" / "python"),
        "-E",
        "-m",
        "pip",
        "install",
        "--progress-bar=off",
        "--no-compile",  # Most of what is installed is never imported.
        "--disable-pip-version-check",
    ]
    pins = root / "constraints.txt"
    log.step = "Step 3 of 4: pip and torch"
    # The pip that comes with Python 3.10 backtracks into packages that no longer build.
    log.succeeds(*pip, "--constraint", str(pins), "pip")
    _prefer_cpu_torch(log, pip, pins)
    limits = ["numpy<2"] if sourced_ros in _ROS_WITH_NUMPY_1 else ["--constraint", str(pins)]

    def installs(*more: str) -> bool:
        return log.succeeds(*pip, *limits, "--editable", f"{root}[{','.join([*extras, *more])}]")

    log.step = "Step 4 of 4: ROS 2, the simulator and the other packages"
    # evdev is compiled here, and pyrealsense2 has no wheel for some machines. The simulator needs neither.
    if not (sys.platform == "linux" and installs("hardware")):
        log.step = "Step 4 of 4: again, without the drivers for real devices"
        if not installs():
            log.fail("pip could not install the packages")
        if sys.platform == "linux":
            say(
                "the drivers for real devices did not install, so only `--rig sim` will work. "
                f"Fix what pip says in {log.path}, delete {folder / '.installed'}, and run this again."
            )
    # The tests' peer. Its pin of NumPy below 2 is needless, and would hold everything else back.
    if testing and not log.succeeds(*pip, "--no-deps", "openpi-client==0.1.2"):
        log.fail("pip could not install openpi-client")


def _make_environment(log: InstallLog, folder: Path, sourced_ros: str | None) -> None:
    if log.succeeds(folder / "bin" / "python", "-m", "pip", "--version"):
        return
    check = "import sys; assert sys.version_info >= (3, 10)" + ("; import rclpy" if sourced_ros else "")
    # A sourced ROS works only with the Python that it was built for, which is the system's.
    candidates = (sys.executable, "/usr/bin/python3")
    python = next((each for each in candidates if log.succeeds(each, "-c", check)), None)
    if python is None:
        need = f"imports the rclpy of ROS 2 {sourced_ros}" if sourced_ros else "is version 3.10 or later"
        sys.exit(f"robot-stack: found no Python that {need}; set PYTHON to the path of one.")
    if not log.succeeds(python, "-c", "import ensurepip"):
        _apt_install(log, "python3-venv", "to make an environment")
    if not log.succeeds(python, "-m", "venv", folder):
        log.fail(f"cannot make {folder}")


def _prefer_cpu_torch(log: InstallLog, pip: list[str], pins: Path) -> None:
    """Without a GPU, the CUDA build is gigabytes for nothing."""
    if sys.platform != "linux" or log.succeeds("nvidia-smi", "--list-gpus"):
        return
    pin = next(line for line in pins.read_text().splitlines() if line.startswith("torch=="))
    if not log.succeeds(*pip, "--no-deps", f"{pin}+cpu"):
        say(
            "pip's indexes have no CPU build of torch, so this takes the default one, of about 3 GB. "
            "To avoid that, press Ctrl-C and set PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds."
        )


def _install_system_packages(log: InstallLog) -> None:
    if sys.platform != "linux":
        return
    # libEGL is only a dispatcher, and renders nothing without a vendor's library.
    if not any(map(ctypes.util.find_library, ("OSMesa", "EGL_mesa", "EGL_nvidia"))):
        _apt_install(log, "libosmesa6", "to render the simulator")
    if not ctypes.util.find_library("GL"):
        _apt_install(log, "libgl1", "to render the simulator")
    for library, package in (("usb-1.0", "libusb-1.0-0"), ("udev", "libudev1")):
        if not ctypes.util.find_library(library):
            _apt_install(log, package, "for RealSense cameras")
    if not shutil.which("gcc"):
        _apt_install(log, "build-essential", "to compile evdev, which reads pedals and gamepads")
    if not (Path(sysconfig.get_path("include")) / "Python.h").exists():
        _apt_install(log, "python3-dev", "to compile evdev, which reads pedals and gamepads")


def _install_browser(log: InstallLog) -> None:
    if sys.platform == "linux" and not any(
        map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    ):
        _apt_install(log, "chromium", "to test the pages in a browser")


def _apt_install(log: InstallLog, package: str, purpose: str) -> None:
    """Installs as root. Anyone else is told the command, and is never asked for a password."""
    if os.geteuid() == 0 and shutil.which("apt-get"):
        apt = ("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-q")
        log.succeeds(*apt, "update")
        if log.succeeds(*apt, "install", "--yes", "--no-install-recommends", package):
            say(f"installed the system package {package} {purpose}")
            return
    say(f"{package} is needed {purpose}; on Debian and Ubuntu run: sudo apt-get install {package}")
