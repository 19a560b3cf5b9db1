"""The AgileX PIPER, through piper_sdk."""
