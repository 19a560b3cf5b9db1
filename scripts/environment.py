"""Prints the `bin` folder of the checkout's environment, after installing it if it is out of date.

This runs before every command, on any Python 3, so it uses the standard library alone and imports little.
"""

from __future__ import annotations

import os
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_INPUTS = ("pyproject.toml", "constraints.txt", "scripts/installer.py")


def _read(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""


def _folder_for(ros: str) -> Path:
    """`.venv` serves whichever came first. The rclpy wheels and a sourced ROS must never share one."""
    first = ROOT / ".venv"
    return first if _read(first / ".ros") in ("", ros) else ROOT / f".venv-{ros}"


def main() -> None:
    sourced = os.environ.get("ROS_DISTRO") if os.environ.get("AMENT_PREFIX_PATH") else None
    ros = sourced or "wheels"
    folder, testing = _folder_for(ros), "--test" in sys.argv
    marker = folder / (".installed-test" if testing else ".installed")
    inputs = b"".join((ROOT / name).read_bytes() for name in _INPUTS) + os.fsencode(ROOT)
    fingerprint = f"{zlib.crc32(inputs):08x}"

    def is_current() -> bool:
        return _read(marker) == fingerprint and (folder / "bin" / "python").exists()

    if not is_current():
        import installer

        with installer.exclusively(folder):
            if not is_current():
                (folder / ".ros").write_text(ros)
                installer.install(ROOT, folder, sourced, testing=testing)
                for done in {marker, folder / ".installed"}:
                    done.write_text(fingerprint)
    print(folder / "bin")


if __name__ == "__main__":
    main()
