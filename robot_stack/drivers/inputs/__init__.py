"""The operator's input devices. Start with keyboard.py; evdev_devices.py has the pedal and gamepad."""
