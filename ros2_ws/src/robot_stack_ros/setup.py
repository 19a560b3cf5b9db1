"""For colcon. pip builds the same package from the repository's pyproject.toml."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import setup

NAME = "robot_stack_ros"
HERE = Path(__file__).parent
ROLES = ("arm", "camera", "collector", "corrector", "evaluator", "sim", "teleop")

setup(
    name=NAME,
    version=ElementTree.parse(HERE / "package.xml").findtext("version"),
    packages=[NAME],
    entry_points={"console_scripts": [f"{role} = {NAME}.entry_points:main" for role in ROLES]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", [f"launch/{path.name}" for path in (HERE / "launch").glob("*.launch.py")]),
    ],
)
