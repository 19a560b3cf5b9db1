"""The commands that check a rig, describe it, and play an episode on it."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Json, OptionalRig, Rig, open_study
from robot_stack.core.errors import InputError, check_choice


def doctor(
    rig: OptionalRig = None,
    study: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also check this study's disk and camera views.")
    ] = None,
    policy: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Also check this policy server. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check a rig without moving it. With no --rig, list the devices."""
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.policies.serving.client import check_url
    from robot_stack.workflows.doctor.run_checks import run_checks

    urls = [
        check_url(each if each.startswith("ws") else each.partition("=")[2] or each) for each in policy or ()
    ]
    opened = open_study(study) if study else None
    cameras = opened.design.camera_names if opened else ()
    rig_spec = load_rig(rig, cameras, check_devices=False) if rig else None
    results = []
    for result in run_checks(rig_spec, opened, urls):
        results.append(result)
        if not as_json:
            output.print_finding(result.status, result.check, result.message)
    failures = sum(result.status == "failed" for result in results)
    if as_json:
        output.print_json({"ok": not failures, "checks": [asdict(result) for result in results]})
    else:
        print(f"\n{failures} of {len(results)} checks failed." if failures else "\nNo check failed.")
    if failures:
        raise typer.Exit(1)


def replay(
    episode: Annotated[Path, typer.Argument(metavar="EPISODE", help="A demo's or a trial's .h5 file.")],
    rig: Rig,
    speed: Annotated[
        float, typer.Option(metavar="FRACTION", help="From 0.1 to 1 of the recorded speed.")
    ] = 1.0,
) -> None:
    """Play an episode's commands on the arm."""
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.workflows import sessions

    rig_spec = load_rig(rig)
    with output.stage("Replay") as listener:
        sessions.replay(episode, rig_spec, speed, listener)


def check_arm(
    rig: Rig,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For the results. Default: arm-check-DATE-TIME.json.")
    ] = None,
) -> None:
    """Move each joint of a new arm a little, and measure what it does."""
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.workflows import sessions

    rig_spec = load_rig(rig)
    report = out or Path(f"arm-check-{datetime.now():%Y%m%d-%H%M%S}.json")
    with output.stage("Arm check") as listener:
        sessions.check_arm(rig_spec, report, listener)
    unseen = "" if rig_spec.is_attended else " Nobody was asked to confirm the directions."
    print(f"The arm passed the check.{unseen}")


def urdf(
    rig: Rig,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The URDF to write.")],
    position: Annotated[
        list[str] | None,
        typer.Option(metavar="CAMERA=NAME", help="The tripod position at which a camera stands. Repeatable."),
    ] = None,
) -> None:
    """Write the arm, its gripper and its calibrated cameras as a URDF."""
    from robot_stack.core.files import write_atomically
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.robot.urdf import calibrated_cameras, urdf_of

    rig_spec, positions = load_rig(rig, check_devices=False), {}
    for option in position or ():
        camera, _, positions[camera] = option.partition("=")
        check_choice(f"--position {option}", "camera", camera, rig_spec.cameras)
        if not positions[camera]:
            raise InputError(f"--position {option} names no position; write it as CAMERA=NAME.")
        if camera not in rig_spec.calibration_at(positions):
            raise InputError(
                f"The camera {camera} has no calibration at the position {positions[camera]!r}; check the "
                "name, or run `robot-stack calibrate hand-eye` with that --position."
            )
    cameras = calibrated_cameras(rig_spec, positions)
    write_atomically(out, urdf_of(rig_spec.arm, cameras).encode())
    print(
        f"Wrote {out}: a {rig_spec.arm.kinematics.label} with the cameras {', '.join(cameras) or '(none)'}."
    )
    for camera in (each for each in rig_spec.cameras if each not in cameras):
        print(f"{camera} is left out, as it has no hand-eye calibration or needs a --position.")
