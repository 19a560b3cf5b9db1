"""What RViz draws of a run: the rig's URDF, the guard's workspace and the policy's planned path."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from geometry_msgs.msg import Point, Vector3
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import ColorRGBA, String
from visualization_msgs.msg import Marker, MarkerArray

from robot_stack.core.types import Joints
from robot_stack.robot.config.arm import ArmSpec
from robot_stack.robot.frames import BASE_FRAME
from robot_stack.robot.urdf import calibrated_cameras, urdf_of
from robot_stack.runtime.launch.run import STATE_PUBLISHER
from robot_stack_ros.node import RosNode
from robot_stack_ros.topics import LATCHED, NEWEST

_LINE_WIDTH_M = 0.004
_ORANGE, _GREY, _GREEN = (1.0, 0.6, 0.1), (0.7, 0.7, 0.7), (0.1, 0.9, 0.3)


class Visualization:
    """One node of a run has one: the session's, or else the arm's. Lock-step waits for none of its topics."""

    def __init__(self, node: RosNode) -> None:
        self._ros, self._rig = node.ros, node.run.rig
        self._description = node.ros.create_publisher(String, "robot_description", LATCHED)
        self._path = node.ros.create_publisher(Marker, "policy/planned_path", NEWEST)
        self._state_publisher = node.ros.create_client(SetParameters, f"{STATE_PUBLISHER}/set_parameters")
        self._positions: Mapping[str, str] = {}
        self._plan: Joints | None = None
        self._urdf_for_tf: str | None = None
        """One that robot_state_publisher has yet to be sent."""
        self._describe()
        workspace = node.ros.create_publisher(MarkerArray, "arm/workspace", LATCHED)
        workspace.publish(_workspace(self._rig.arm))

    def update(self, positions: Mapping[str, str], plan: Joints | None) -> None:
        """Publishes what has changed: a tripod's position, or the action chunk that is running."""
        if positions != self._positions:
            self._positions = positions
            self._urdf_for_tf = self._describe()
        if self._urdf_for_tf and self._state_publisher.service_is_ready():
            # It reads its model from this parameter, and not from the topic.
            parameter = Parameter("robot_description", value=self._urdf_for_tf).to_parameter_msg()
            self._state_publisher.call_async(SetParameters.Request(parameters=[parameter]))
            self._urdf_for_tf = None
        if plan is not self._plan:
            self._plan = plan
            if self._path.get_subscription_count():
                self._path.publish(_path(self._rig.arm, plan))

    def _describe(self) -> str:
        urdf = urdf_of(self._rig.arm, calibrated_cameras(self._rig, self._positions))
        self._description.publish(String(data=urdf))
        return urdf


def _workspace(arm: ArmSpec) -> Any:
    """The edges of the guard's box, and the outline of the table within it."""
    xs, ys, zs = zip(arm.workspace_min_m, arm.workspace_max_m, strict=True)

    def outline(name: str, heights_m: Iterable[float], colour: Sequence[float]) -> Any:
        pairs = itertools.combinations(itertools.product(xs, ys, heights_m), 2)
        edges = (pair for pair in pairs if sum(a != b for a, b in zip(*pair, strict=True)) == 1)
        return _lines(name, Marker.LINE_LIST, itertools.chain(*edges), colour)

    return MarkerArray(markers=[outline("box", zs, _ORANGE), outline("table", [arm.table_height_m], _GREY)])


def _path(arm: ArmSpec, plan: Joints | None) -> Any:
    points_m = [] if plan is None else arm.kinematics.tool_path(plan).tolist()
    return _lines("planned_path", Marker.LINE_STRIP, points_m, _GREEN)


def _lines(name: str, kind: int, points_m: Iterable[Sequence[float]], colour: Sequence[float]) -> Any:
    """A marker of lines in the base's frame. Without a line to draw, it deletes the one before it."""
    red, green, blue = colour
    points = [Point(x=float(x), y=float(y), z=float(z)) for x, y, z in points_m]
    marker = Marker(
        ns=name,
        type=kind,
        action=Marker.ADD if len(points) > 1 else Marker.DELETE,
        points=points,
        scale=Vector3(x=_LINE_WIDTH_M),
        color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
    )
    marker.header.frame_id = BASE_FRAME
    return marker
