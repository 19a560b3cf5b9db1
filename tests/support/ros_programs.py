"""Programs of ROS's own packages, for a launch file to find."""


def install_programs(prefix, monkeypatch, *packages):
    """Makes `prefix` the only ROS installation, with an empty program for each of the packages."""
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(prefix))
    for package in packages:
        (prefix / "lib" / package).mkdir(parents=True)
        (prefix / "lib" / package / package).touch(0o755)
