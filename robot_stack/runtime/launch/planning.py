"""Turns what the user asked for into a `Run`, refusing bad input before any process starts."""

import os
import secrets
import socket
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from robot_stack.core import extras
from robot_stack.core.clock import unix_offset_ns
from robot_stack.core.errors import InputError, unknown
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets.info import OTHER_ROBOT, TWO_PIPERS, kind_of_arm
from robot_stack.datasets.lookup import open_in_study
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest, read_checkpoint_manifest, read_manifest
from robot_stack.datasets.paths import check_policy_name
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.names import MAX_NAME_LENGTH
from robot_stack.design.suite import trial_slots
from robot_stack.drivers.mujoco.abilities import impossible_instruction
from robot_stack.drivers.rig_file import Rig
from robot_stack.policies.protocol import WARM_UP_TIMEOUT_S
from robot_stack.policies.serving.client import RemotePolicy, check_url
from robot_stack.policies.serving.warm_up import warm_up
from robot_stack.robot.messages import BoardRequest
from robot_stack.runtime.console.listen import listen
from robot_stack.runtime.launch.run import (
    CAMERA_PREFIX,
    ArmCheck,
    Collection,
    Console,
    Corrections,
    Evaluation,
    PolicyAddress,
    Replay,
    Run,
)
from robot_stack.runtime.sessions.correction_queue import CorrectionQueue
from robot_stack.runtime.sessions.replay import check_replayable
from robot_stack.runtime.sessions.trial_schedule import (
    check_admissible,
    check_interface,
    policy_slots,
    remaining_trials,
)

_BRINGUP_RATE_HZ = 10.0
_REPLAY_RATE_HZ = 25.0
_SIMULATION_DOMAINS = range(215, 233)
"""Safe on Linux, and outside the range from which ROS's documentation tells labs to choose."""


def plan_bringup(rig: Rig) -> Run:
    return _run_on(rig, _BRINGUP_RATE_HZ, real_time=True)


def plan_lone_node(rig: Rig, node: str) -> Run:
    """For the arm's node or a camera's, when it is started by itself."""
    if rig.needs_simulator or not (node == "arm" or node.startswith(CAMERA_PREFIX)):
        raise InputError(
            "Only the arm or a camera of a physical rig can run alone; give "
            f"without:={node} to a launch file, and it prints the command that joins it."
        )
    return _run_on(rig, _BRINGUP_RATE_HZ, real_time=True, needs_arm=node == "arm")


def plan_collection(study: Study, rig: Rig, *, auto: bool, count: int | None) -> Run:
    cells = cells_to_collect(study)
    _check_robot(study, rig, simulator_fix="give --rehearse to try the collection in a scratch copy.")
    if auto and (instruction := impossible_instruction(study.spec, cells)):
        raise InputError(
            f'The scripted operator cannot "{instruction:.80}": it only puts an object on a plate. '
            "Leave out --auto, and drive the arm yourself."
        )
    _check_cameras(study, rig, cells)
    if auto and rig.is_attended:
        raise InputError("On this rig nothing moves unasked, so --auto is refused; leave it out.")
    if auto and rig.is_jogged:
        raise InputError(
            "The scripted operator needs a leader arm to hold; set teleop to leader, or leave out --auto."
        )
    job = Collection(study=study.root.absolute(), auto=auto, count=count)
    return _run_on(rig, study.spec.rate_hz, real_time=not auto, collection=job)


def cells_to_collect(study: Study) -> dict[Cell, int]:
    """The cells of the study's plan. Raises if it has none, or if its demos have two arms."""
    for entry in study.store.originals():
        if entry.recorded.robot == TWO_PIPERS:
            raise InputError(
                f"{entry.path} has two arms, and robot-stack drives one; record the demos with your own "
                "recorder and import them, or import one arm to another study with --arm left or --arm right."
            )
    if not (cells := study.plan().wanted):
        raise InputError(
            f"{study.paths.spec} plans no demos; run `robot-stack bridge --apply`, or add `cells` to it."
        )
    return cells


def plan_evaluation(
    study: Study,
    rig: Rig,
    policies: Sequence[str],
    manifests: Sequence[str] = (),
    listener: Listener = ignore,
) -> Run:
    """Each policy is `NAME=URL`, or the bare name of one of the study's checkpoints."""
    _check_cameras(study, rig, (slot.cell for slot in trial_slots(study.spec)))
    addresses = policy_addresses(study, policies, manifests)
    with ExitStack() as stack:
        known, running = _connect(addresses, stack)
        cautions = check_admissible(study, rig, known)
        if not remaining_trials(study, known):  # Otherwise the session gives them when it starts.
            for caution in cautions:
                listener(Progress(0, 0, caution, needs_operator=True))
        delay_s = rig.pacing(study.spec.rate_hz).inference_delay_s
        for name, slot in dict(reversed(remaining_trials(study, running))).items():
            warm_up(running[name], name, study.spec.instruction_for(slot), delay_s, listener)
    job = Evaluation(study=study.root.absolute(), policies=addresses)
    return _run_on(rig, study.spec.rate_hz, real_time=False, evaluation=job)


def plan_corrections(
    study: Study,
    rig: Rig,
    policy: str,
    manifests: Sequence[str] = (),
    *,
    rollouts: int,
    only: Sequence[Cell] = (),
    listener: Listener = ignore,
) -> Run:
    """`policy` is `NAME=URL`, or the bare name of one of the study's checkpoints."""
    if rig.teleop.mode == "shared_bus":
        raise InputError(
            "A leader on the arm's own bus drives it directly, so a policy cannot share the arm with it; "
            "give the leader its own adapter (`teleop.driver: leader`), or unplug it and use `keyboard` or "
            "`gamepad`."
        )
    if rollouts < 1:
        raise InputError(f"{rollouts} rollouts are too few; ask for at least one.")
    cells_to_collect(study)
    _check_robot(study, rig, simulator_fix="practise in a study of the simulator's own, as `demo` makes one.")
    (address,) = policy_addresses(study, [policy], manifests)
    with ExitStack() as stack:
        known, running = _connect([address], stack)
        queue = CorrectionQueue(study, known[address.name].id, only)
        _check_cameras(study, rig, queue.cells)
        if caution := check_interface(address.name, known[address.name], policy_slots(study.spec, rig)):
            listener(Progress(0, 0, f"Caution: {caution}", needs_operator=True))
        delay_s = rig.pacing(study.spec.rate_hz).inference_delay_s
        for name, remote in running.items():
            warm_up(remote, name, study.spec.instruction_for(queue.next_slot()), delay_s, listener)
    job = Corrections(study=study.root.absolute(), policy=address, rollouts=rollouts, only=map(dict, only))
    return _run_on(rig, study.spec.rate_hz, real_time=True, corrections=job)


def _connect(
    addresses: Sequence[PolicyAddress], stack: ExitStack
) -> tuple[dict[str, Manifest], dict[str, RemotePolicy]]:
    """Every policy's manifest, and a connection to each server that the run does not start itself."""
    known, running = {}, {}
    for address in addresses:
        manifest = read_manifest(address.manifest) if address.manifest else None
        if address.checkpoint is None or manifest is None:
            running[address.name] = stack.enter_context(closing(RemotePolicy(address.url, manifest)))
            manifest = running[address.name].manifest
        known[address.name] = manifest
    return known, running


def plan_console(host: str | None, port: int | None, *, wanted: bool = True) -> Console | None:
    """Without its extra there is none, unless an address asks for one."""
    is_asked_for = host is not None or port is not None
    if is_asked_for and not wanted:
        raise InputError(
            "A host or a port is for the console, which is switched off; leave out one or the other."
        )
    if not (wanted and (is_asked_for or extras.installed("console"))):
        return None
    extras.require("console")
    console = Console(port=port) if host is None else Console(host=host, port=port)
    listen(console.host, console.port).close()
    return console


def plan_replay(path: Path, rig: Rig, speed: float) -> Run:
    if not 0.1 <= speed <= 1:
        raise InputError(
            f"--speed {speed} is out of range; give a share of the recorded speed, from 0.1 to 1."
        )
    if not path.is_file():
        raise InputError(f"There is no file {path}; give one of a study's episodes/*.h5 or trials/*.h5.")
    check_replayable(open_in_study(path), rig)
    return _run_on(rig, _REPLAY_RATE_HZ, real_time=False, replay=Replay(episode=path.absolute(), speed=speed))


def plan_arm_check(rig: Rig, report: Path) -> Run:
    if rig.arm.is_simulated:
        raise InputError("This checks a PIPER; give a rig file with one, or --rig emulated.")
    if report.exists():
        raise InputError(f"{report} exists; give another --out, so that the earlier result is kept.")
    return _run_on(rig, _BRINGUP_RATE_HZ, real_time=True, arm_check=ArmCheck(report=report.absolute()))


def plan_calibration(rig: Rig, job: BoardRequest) -> Run:
    name = job.camera
    if rig.arm.is_simulated:
        raise InputError("This needs a PIPER to hold the board; give a rig file with one, or --rig emulated.")
    if name not in rig.cameras:
        raise InputError(f"The rig has an {unknown('camera', name, rig.cameras)}")
    if job.position is not None:
        _check_position(rig, name, job.position)
    if job.waving and rig.calibration_of(name, job.position) is None:
        measured = ", ".join(rig.measured_of(name).positions)
        other_fix = f", or give one of its calibrated positions as --position: {measured}" * bool(measured)
        raise InputError(
            f"The place of the camera {name!r} is not known; run `calibrate hand-eye` first{other_fix}."
        )
    if not rig.device_cameras[name].knows_intrinsics and rig.measured_of(name).intrinsics is None:
        raise InputError(f"The camera {name!r} has no camera_info; make one with `calibrate intrinsics`.")
    if not os.access(rig.folder, os.W_OK):
        raise InputError(
            f"The result could not be saved in {rig.folder}; move the rig file where you may write."
        )
    return _run_on(rig, _BRINGUP_RATE_HZ, real_time=True, calibration=job)


def _check_position(rig: Rig, camera: str, position: str) -> None:
    if rig.cameras[camera].is_on_wrist:
        raise InputError(
            f"The camera {camera!r} is on the wrist, so it has no positions; leave out --position."
        )
    if not 0 < len(position) <= MAX_NAME_LENGTH:
        raise InputError(
            f"--position needs 1 to {MAX_NAME_LENGTH} characters; give a value of the factor that the "
            "study's camera_positions names."
        )


def _run_on(rig: Rig, rate_hz: float, *, real_time: bool, needs_arm: bool = True, **job: Any) -> Run:
    """A simulation gets a namespace and a DDS domain of its own, so that it cannot reach a real arm."""
    labs_domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    if rig.needs_simulator:
        namespace = f"sim_{secrets.token_hex(4)}"
        taken = {labs_domain, *(str(camera.joined_domain) for camera in rig.cameras.values())}
        domain = secrets.choice([each for each in _SIMULATION_DOMAINS if str(each) not in taken])
    elif labs_domain.isdecimal() and int(labs_domain) <= _SIMULATION_DOMAINS[-1]:
        namespace, domain = rig.namespace, int(labs_domain)
        if needs_arm:
            rig.arm.check_free()  # The arm's node takes the lock. A second run should not even start.
    else:
        raise InputError(f"ROS_DOMAIN_ID={labs_domain:.20} is no domain; set it to a number from 0 to 232.")
    return Run(
        rig=rig,
        rate_hz=rate_hz,
        load_timeout_s=WARM_UP_TIMEOUT_S,
        namespace=f"/{namespace}",
        domain_id=domain,
        host_clock_offset_ns=unix_offset_ns() if real_time or rig.device_cameras else None,
        **job,
    )


def _check_robot(study: Study, rig: Rig, simulator_fix: str) -> None:
    for entry in study.store.originals():
        if (theirs := kind_of_arm(entry.recorded.robot)) == (ours := kind_of_arm(rig.robot)):
            continue
        if rig.needs_simulator:
            fix = simulator_fix
        elif entry.recorded.robot == OTHER_ROBOT:
            fix = "if it is from a PIPER, undo its import and import it with --robot piper."
        else:
            fix = "copy study.yaml to a new folder, and collect there."
        raise InputError(
            f"{entry.path} is from {theirs}, and its demos and those of {ours} must not fill one plan; {fix}"
        )
    study.store.check_models([rig.arm.model])


def _check_cameras(study: Study, rig: Rig, cells: Iterable[Cell]) -> None:
    for cell in cells:
        for camera in study.spec.cameras_for(cell).values():
            if camera not in rig.cameras:
                raise InputError(
                    f"The study needs a camera named {camera!r}, and the rig has {', '.join(rig.cameras)}; "
                    "add it to a rig file, name another under `images`, "
                    "or take it out of study.yaml and log.jsonl."
                )
    for camera in study.spec.camera_positions:
        if camera not in rig.cameras:
            raise InputError(
                f"camera_positions in study.yaml has an {unknown('camera', camera, rig.cameras)} "
                "Its keys name cameras of the rig, not image slots."
            )
        if rig.cameras[camera].is_on_wrist:
            raise InputError(
                f"The study moves the camera {camera!r} between positions, and the rig has it on the wrist; "
                "take it out of camera_positions in study.yaml."
            )


def _by_name(arguments: Sequence[str], flag: str) -> dict[str, str | None]:
    named: dict[str, str | None] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if "://" in name:
            raise InputError(f"{flag} {argument} has no name; write it as NAME={argument}.")
        if check_policy_name(name) in named:
            raise InputError(f"{flag} names {name!r} twice; give each policy a name of its own.")
        named[name] = value if equals else None
    return named


def policy_addresses(
    study: Study, policies: Sequence[str], files: Sequence[str]
) -> tuple[PolicyAddress, ...]:
    """From the words given to --policy and to --manifest."""
    urls, manifests = _by_name(policies, "--policy"), _by_name(files, "--manifest")
    if not urls:
        raise InputError("No policy is given; name one as NAME=URL, or by the name of its checkpoint.")
    for name, path in manifests.items():
        if name not in urls:
            raise InputError(f"--manifest: {unknown('policy', name, urls)}")
        if not path or urls[name] is None:
            raise InputError(f"Write --manifest {name}=FILE together with --policy {name}=URL.")
    addresses = []
    with ExitStack() as reservations:  # Held together, so that no two servers get the same port.
        for name, url in urls.items():
            if url is None:
                port = reservations.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                addresses.append(_own_server(study, name, port))
            else:
                manifest = Path(path).absolute() if (path := manifests.get(name)) else None
                addresses.append(PolicyAddress(name=name, url=check_url(url), manifest=manifest))
    return tuple(addresses)


def _own_server(study: Study, name: str, port: int) -> PolicyAddress:
    folder = study.paths.checkpoint(name).absolute()
    if not folder.exists():
        raise InputError(f"{study.root} has no checkpoint {name!r}; train it, or write --policy {name}=URL.")
    read_checkpoint_manifest(folder)
    url = f"ws://127.0.0.1:{port}"
    return PolicyAddress(name=name, url=url, manifest=folder / MANIFEST_FILE, checkpoint=folder)
