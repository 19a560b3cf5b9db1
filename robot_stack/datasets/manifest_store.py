"""A study's copies of the manifests of the policies that it has evaluated."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from robot_stack.core import files
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest, read_manifest
from robot_stack.datasets.paths import StudyPaths


@dataclass(frozen=True)
class ManifestStore:
    paths: StudyPaths

    def keep(self, manifest: Manifest) -> None:
        """Stores a copy, because the policy's server may be gone when its trials are reported."""
        if not (path := self._file(manifest.id)).exists():
            files.write_atomically(path, manifest.to_json())

    def find(self, name: str, checkpoint: str) -> Manifest | None:
        """The manifest of the checkpoint that the trials of the policy `name` ran, if the study holds it."""
        candidates = self._file(checkpoint), self.paths.checkpoint(name) / MANIFEST_FILE
        found = (read_manifest(path) for path in candidates if path.exists())
        return next((manifest for manifest in found if manifest.id == checkpoint), None)

    def _file(self, checkpoint: str) -> Path:
        return self.paths.manifests / f"{hashlib.sha256(checkpoint.encode()).hexdigest()[:16]}.json"
