"""How the demo's result depends on the keypose policy's recipe: here, on the noise in its coarse image.

It copies the demos of each study that `demo.py` made, trains on them again, and runs the same trials.
"""

import shutil
import tempfile
from pathlib import Path

import torch  # noqa: F401 (before the simulator, for the reason in robot_stack.drivers.mujoco.bindings)
from common import collect_in_process, create_tiny_study, parser_for

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.progress import ignore
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.policies.keypose.config import KeyposeConfig
from robot_stack.runtime.launch.in_process import run_in_process
from robot_stack.runtime.sessions.evaluation import EvaluationSession


def measure(source, folder, changes):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("trials", "checkpoints", "reports"))
    study = Study.open(folder)
    config = KeyposeConfig(seed=study.spec.seed, **changes)
    demos = [each for each in study.store.demos() if each.info.cell in study.spec.base_cells]
    config.train(study, "baseline", demos, ignore)
    policies = {"baseline": config.load(study, "baseline")}
    session = EvaluationSession.resume(SessionContext(study, SIM_RIG, "simulated"), policies)
    run_in_process(session, SIM_RIG, study.spec.rate_hz)
    found = Assessment.of_study(Study.open(folder)).as_json()["policies"]["baseline"]
    print(
        f"seed {study.spec.seed}, {changes}: success {found['in_distribution']['success']} in distribution "
        f"and {found['ood']['success']} OOD, shortcut degree {found['ood']['shortcut']}",
        flush=True,
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("studies", nargs="*", type=Path)
    parser.add_argument("--noise", type=float, default=2.0, help="the demo has 0.5")
    arguments = parser.parse_args()
    changes = {"pixel_noise": arguments.noise} | ({"steps": 5} if arguments.tiny else {})
    with tempfile.TemporaryDirectory() as name:
        tiny = [collect_in_process(create_tiny_study(Path(name) / "tiny")).root] if arguments.tiny else []
        for number, source in enumerate(tiny or arguments.studies):
            measure(source, Path(name) / str(number), changes)


if __name__ == "__main__":
    main()
