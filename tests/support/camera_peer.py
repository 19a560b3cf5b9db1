"""Another lab's camera driver: `camera_peer.py VIDEO WIDTH HEIGHT LOG [QOS]`.

It loops a video at 30 Hz under realsense-ros's topic names and QoS, and beside it offers what usb_cam and
faulty drivers would. Each colour image has its serial number in its top rows, and LOG gets a line for each.
"""

import array
import itertools
import sys
import time

import cv2
import numpy as np

BITS, BAR_ROWS, COLOUR_FRAME = 16, 8, "camera_color_optical_frame"


def with_serial(image, serial):
    bits = 255 * (serial >> np.arange(BITS) & 1)
    marked = image.copy()
    marked[:BAR_ROWS] = np.repeat(bits, image.shape[1] // BITS)[:, None]
    return marked


def serial_of(image):
    bits = image[:BAR_ROWS].reshape(BAR_ROWS, BITS, -1).mean(axis=(0, 2)) > 127
    return int(bits @ (1 << np.arange(BITS)))


def read_video(path, size):
    video = cv2.VideoCapture(str(path))
    frames = itertools.takewhile(lambda read: read[0], iter(video.read, None))
    return [cv2.resize(pixels, size)[..., ::-1] for _, pixels in frames]


def main(video, width, height, log, qos="system_default"):
    import rclpy
    from rclpy.qos import QoSPresetProfiles, QoSProfile, qos_profile_sensor_data
    from sensor_msgs.msg import CameraInfo, CompressedImage, Image

    size = width, height = int(width), int(height)
    images = read_video(video, size)
    arguments = ["peer", "--ros-args", "--disable-external-lib-logs"]
    rclpy.init(args=arguments, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("camera", namespace="camera")
    image_qos = QoSProfile(depth=10) if qos == "default" else QoSPresetProfiles.get_from_short_key(qos)
    colour = node.create_publisher(Image, "~/color/image_raw", image_qos)
    info = node.create_publisher(CameraInfo, "~/color/camera_info", 10)
    aligned = node.create_publisher(Image, "~/aligned_depth_to_color/image_raw", image_qos)
    unaligned = node.create_publisher(Image, "~/depth/image_rect_raw", image_qos)
    webcam = node.create_publisher(CompressedImage, "/image_raw/compressed", QoSProfile(depth=100))
    on_sim_time = node.create_publisher(Image, "/gazebo/image_raw", qos_profile_sensor_data)
    node.create_publisher(Image, "/silent/image_raw", 10)
    node.create_publisher(Image, "/twice/image_raw", 10)
    node.create_publisher(Image, "/twice/image_raw", 10)

    def raw(pixels, encoding):
        data = array.array("B", pixels.tobytes())
        return Image(width=width, height=height, encoding=encoding, step=len(data) // height, data=data)

    def send(publisher, make, stamp_ns, frame_id=COLOUR_FRAME):
        """Like realsense-ros, it publishes only to a topic that has a subscriber."""
        if publisher.get_subscription_count():
            message = make()
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
            message.header.frame_id = frame_id
            publisher.publish(message)
            return True
        return False

    def frame():
        return raw(with_serial(images[serial % len(images)], serial), "rgb8")

    def depth():
        return raw(np.full((height, width), 500 + serial, np.uint16), "16UC1")

    def jpeg():
        content = cv2.imencode(".jpg", images[0][..., ::-1])[1].tobytes()
        return CompressedImage(format="jpeg", data=array.array("B", content))

    def optics():
        k = [600.0, 0.0, width / 2, 0.0, 601.0, height / 2, 0.0, 0.0, 1.0]
        return CameraInfo(width=width, height=height, distortion_model="plumb_bob", d=[0.1] + [0.0] * 4, k=k)

    with open(log, "w", buffering=1) as published:  # noqa: PTH123
        due_s = time.monotonic()
        for serial in range(30 * 120):
            due_s = max(due_s + 1 / 30, time.monotonic())
            time.sleep(max(0, due_s - time.monotonic()))
            taken_ns = time.time_ns() - 10_000_000
            if send(colour, frame, taken_ns):
                print(serial, taken_ns, file=published)
            send(info, optics, taken_ns)
            send(aligned, depth, taken_ns)
            send(unaligned, depth, taken_ns, "camera_depth_optical_frame")
            send(webcam, jpeg, taken_ns)
            send(on_sim_time, frame, serial * 10**9 // 30)


if __name__ == "__main__":
    main(*sys.argv[1:])
