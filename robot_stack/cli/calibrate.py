"""The commands that calibrate a camera."""

import itertools
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robot_stack.cli import output
from robot_stack.cli.options import Json, OptionalRig, Rig
from robot_stack.core.errors import InputError
from robot_stack.core.files import write_atomically

if TYPE_CHECKING:
    from robot_stack.robot.board import Board
    from robot_stack.robot.config.measured import M, Measurement

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Measure a camera with a printed board.")

CameraName = Annotated[str, typer.Argument(metavar="CAMERA", help="Its name in the rig.")]
Position = Annotated[
    str | None, typer.Option(metavar="NAME", help="The tripod position at which the camera stands now.")
]
BoardSize = Annotated[
    str, typer.Option("--board", metavar="CxR", help="The board's squares, across by down.")
]
Dictionary = Annotated[
    str, typer.Option(metavar="NAME", help="The ArUco dictionary of its markers, or none.")
]
SquareMm = Annotated[float, typer.Option(metavar="MM", help="The side of a square, as printed.")]
MarkerMm = Annotated[float, typer.Option(metavar="MM", help="The side of a marker, as printed.")]

# These repeat `vision.calibration.boards.DEFAULT_BOARD`, so that --help does not import OpenCV.
SIZE, DICTIONARY, SQUARE_MM, MARKER_MM = "5x7", "DICT_4X4_50", 30.0, 22.0


@app.command()
def board(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .pdf or .png file.")],
    size: BoardSize = SIZE,
    dictionary: Dictionary = DICTIONARY,
    square_mm: SquareMm = SQUARE_MM,
    marker_mm: MarkerMm = MARKER_MM,
) -> None:
    """Draw a ChArUco board to print."""
    from robot_stack.vision.calibration import printing
    from robot_stack.vision.calibration.boards import parse_board

    page = printing.lay_out(parse_board(size, dictionary, square_mm, marker_mm))
    encode = {".pdf": printing.to_pdf, ".png": printing.to_png}.get(out.suffix.lower())
    if encode is None:
        raise InputError(f"A board cannot be written as {out}; end the name in .pdf or .png.")
    save(out, encode(page))
    print(f"Wrote {out}. Print it at 100%, and check that its ruler is 100 mm long.")
    if not page.fits_a4_and_letter:
        width, height = page.size_mm
        print(f"Caution: The page is {width:.0f} x {height:.0f} mm; check that your paper is as large.")


@app.command()
def intrinsics(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A folder of photos, a video, a V4L2 device, a RealSense's serial, or a camera of --rig.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A ROS camera_info file.")],
    rig: OptionalRig = None,
    size: BoardSize = SIZE,
    dictionary: Dictionary = DICTIONARY,
    square_mm: SquareMm = SQUARE_MM,
    marker_mm: MarkerMm = MARKER_MM,
    as_json: Json = False,
) -> None:
    """Fit a camera's focal lengths, centre and distortion."""
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.robot.config.camera_info import format_camera_info
    from robot_stack.vision.calibration.boards import parse_board
    from robot_stack.vision.calibration.views import fit_source
    from robot_stack.workflows.live_intrinsics import fit_camera, rig_around

    pattern = parse_board(size, dictionary, square_mm, marker_mm, plain=True)
    if rig_spec := load_rig(rig, [source]) if rig else rig_around(source):
        with output.stage("Calibrate") as listener:
            fit = fit_camera(rig_spec, source if rig else "camera", pattern, listener)
    else:
        fit = fit_source(pattern, Path(source))
    optics = fit.intrinsics
    save(out, format_camera_info(optics, re.sub(r"\W", "_", out.stem, flags=re.ASCII)))  # As ROS allows.
    if as_json:
        output.print_json(vars(fit) | {"intrinsics": optics.model_dump(), "out": str(out)})
        return
    residuals = ((name, f"{px:.2f} px") for name, px in fit.residuals_px.items())
    output.print_table(("Image", "Residual"), residuals)
    print(
        f"\n{optics.width}x{optics.height}: fx {optics.fx:.1f}, fy {optics.fy:.1f} "
        f"(to {fit.focal_error:.1%}), cx {optics.cx:.1f}, cy {optics.cy:.1f}"
    )
    print(f"Distortion terms that these views support: {', '.join(fit.terms) or 'none'}.")
    print(f"The residual is {fit.residual_px:.2f} px. The board covered {fit.coverage:.0%} of the image (#):")
    print("", *(f"  {row}" for row in fit.coverage_map), "", sep="\n")
    for caution in fit.cautions:
        print(f"Caution: {caution}")
    print(f"Wrote {out}.")


@app.command("hand-eye")
def hand_eye(
    camera: CameraName,
    rig: Rig,
    position: Position = None,
    size: BoardSize = SIZE,
    dictionary: Dictionary = DICTIONARY,
    square_mm: SquareMm = SQUARE_MM,
    marker_mm: MarkerMm = MARKER_MM,
    as_json: Json = False,
) -> None:
    """Find a camera's pose, with the board in the gripper, or on the table for a wrist camera."""
    from robot_stack.robot.calibration import WristCalibration
    from robot_stack.robot.config.measured import HandEye
    from robot_stack.vision.calibration.boards import parse_board

    found, path = _measure(
        HandEye, camera, position, rig, parse_board(size, dictionary, square_mm, marker_mm)
    )
    x, y, z = (row[3] for row in found.calibration.frame[:3])
    origin = "the flange" if isinstance(found.calibration, WristCalibration) else "the arm's base"
    summary = (
        f"{camera} stands at x {x:.4f}, y {y:.4f}, z {z:.4f} m from {origin}.\nOver {found.views} "
        f"poses, the residual is {found.residual_px:.2f} px, or {found.residual_m * 1000:.1f} mm."
    )
    _show(found, path, summary, as_json=as_json)


@app.command()
def latency(
    camera: CameraName,
    rig: Rig,
    position: Position = None,
    size: BoardSize = SIZE,
    dictionary: Dictionary = DICTIONARY,
    square_mm: SquareMm = SQUARE_MM,
    marker_mm: MarkerMm = MARKER_MM,
    as_json: Json = False,
) -> None:
    """Measure a camera's latency, by swinging the board."""
    from robot_stack.robot.config.measured import Latency
    from robot_stack.vision.calibration.boards import parse_board

    found, path = _measure(
        Latency, camera, position, rig, parse_board(size, dictionary, square_mm, marker_mm)
    )
    summary = (
        f"The stamps of {camera} are {abs(found.latency_s) * 1000:.0f} ms "
        f"{'later' if found.latency_s >= 0 else 'earlier'} than the arm's.\n"
        f"Over {found.frames} frames, the residual is {found.residual_px:.2f} px."
    )
    _show(found, path, summary, as_json=as_json)


def _measure(
    kind: "type[M]", camera: str, position: str | None, rig: str, pattern: "Board"
) -> "tuple[M, Path]":
    from robot_stack.drivers.rig_file import load_rig
    from robot_stack.robot.config.measured import Latency, read_measurement, view_name
    from robot_stack.robot.messages import BoardRequest
    from robot_stack.workflows import sessions

    rig_spec = load_rig(rig, [camera])
    request = BoardRequest(board=pattern, camera=camera, waving=kind is Latency, position=position)
    with output.stage("Calibrate") as listener:
        sessions.calibrate(rig_spec, request, listener)
    view = view_name(camera, None if kind is Latency else position)
    found = read_measurement(kind, rig_spec.folder, view)
    assert found is not None
    return found, kind.path(rig_spec.folder, view)


def _show(found: "Measurement", path: Path, summary: str, *, as_json: bool) -> None:

    if as_json:
        output.print_json(found.model_dump(mode="json") | {"out": str(path)})
        return
    print(summary)
    for caution in found.cautions:
        print(f"Caution: {caution}")
    print(f"Wrote {path}.")


def save(path: Path, content: bytes) -> None:
    """Writes a file. What it replaces is kept as FILE.bak, or FILE.bak2 and so on if that is taken."""

    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file; give --out the name of a file to write.")
    if path.exists() and (old := path.read_bytes()) != content:
        backups = (Path(f"{path}.bak{count if count > 1 else ''}") for count in itertools.count(1))
        backup = next(each for each in backups if not each.exists())
        write_atomically(backup, old)
        output.say(f"The earlier {path.name} is kept as {backup}.")
    write_atomically(path, content)
