"""Writes tiny bags as a lab's `ros2 bag record` would, with the rosbags library."""

import cv2
import numpy as np
from foreign import STEPS, images, motion
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

START_NS, PERIOD_NS, DELAY_NS = 1_700_000_000 * 10**9, 100_000_000, 3_000_000
NAMES = (*(f"joint{number}" for number in range(1, 7)), "gripper")
STATE, COMMAND, COLOUR = "/joint_states_single", "/joint_ctrl_single", "/camera/top/color/image_raw"
DEPTH = "/camera/top/aligned_depth_to_color/image_raw"


class Recording:
    """Collects messages. Row n is measured n periods after the start, and received a little later."""

    def __init__(self, *, ros1=False):
        self.store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
        self.ros1, self.messages = ros1, []

    def add(self, topic, kind, rows, stamp=lambda ns: ns):
        """Each row has a message's fields, or is None if it was lost. `stamp=None` is for no header."""
        types = self.store.types
        for number, fields in enumerate(rows):
            at = START_NS + number * PERIOD_NS
            if fields is not None:
                time = stamp and types["builtin_interfaces/msg/Time"](*divmod(stamp(at), 10**9))
                header = [types["std_msgs/msg/Header"](*[0] * self.ros1, time, "")] if stamp else []
                self.messages.append((at + DELAY_NS, topic, types[kind](*header, *fields)))
        return self

    def joints(self, topic, rows, names=NAMES, *, shuffle=False, **options):
        generator, nothing = np.random.default_rng(0), np.empty(0)
        orders = [generator.permutation(len(names)) if shuffle else list(range(len(names))) for _ in rows]
        fields = [
            ([names[each] for each in order], np.asarray(row, np.float64)[order], nothing, nothing)
            for row, order in zip(rows, orders, strict=True)
        ]
        return self.add(topic, "sensor_msgs/msg/JointState", fields, **options)

    def arm(self, seed=0, steps=STEPS, **options):
        states, actions = motion(seed, steps)
        return self.joints(STATE, states, **options).joints(COMMAND, actions, **options)

    def raw(self, topic, frames, encoding, **options):
        """Rows are padded, as some drivers pad them."""

        def fields(frame):
            rows = np.pad(
                np.ascontiguousarray(frame).reshape(len(frame), -1).view(np.uint8), ((0, 0), (0, 4))
            )
            return *frame.shape[:2], encoding, 0, rows.shape[1], rows.ravel()

        rows = [None if frame is None else fields(frame) for frame in frames]
        return self.add(topic, "sensor_msgs/msg/Image", rows, **options)

    def camera(self, seed=0, steps=STEPS, **options):
        return self.raw(COLOUR, images(seed, steps), "rgb8", **options)

    def compressed(self, topic, frames):
        coded = [cv2.imencode(".jpg", frame[..., ::-1].copy())[1].ravel() for frame in frames]
        return self.add(topic, "sensor_msgs/msg/CompressedImage", [("jpeg", each) for each in coded])

    def custom(self):
        self.store.register(get_types_from_msg("uint8 ctrl_mode", "piper_msgs/msg/PiperStatusMsg"))
        return self.add("/arm_status", "piper_msgs/msg/PiperStatusMsg", [(1,)] * STEPS, stamp=None)

    def write(self, path, storage="MCAP", compression=None, rows=range(10**6)):
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.ros1:
            writer, encode = rosbag1.Writer(path), self.store.serialize_ros1
        else:
            writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
            encode = self.store.serialize_cdr
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            kinds = {topic: message.__msgtype__ for _, topic, message in self.messages}
            topics = {name: writer.add_connection(name, kinds[name], typestore=self.store) for name in kinds}
            for at, topic, message in sorted(self.messages, key=lambda each: each[0]):
                if (at - START_NS) // PERIOD_NS in rows:
                    writer.write(topics[topic], at, encode(message, kinds[topic]))
        return path
