"""The operator's keyboard, foot pedal and gamepad."""
