"""The nodes of a rig with a PIPER, real or emulated. Each keeps its own pace on the host's clock."""
