"""Fine-tunes and serves π0 and π0.5 at full size, with random weights. It needs a GPU with 40 GB.

It gives the time and the peak memory of a training step, whether that step fits a 24 GB card, and the round
trip of a request to `robot-stack serve`. Random weights cost as much time and memory as the real ones.
"""

import gc
import io
import itertools
import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import sentencepiece
import torch
from common import CHECKOUT, COMMAND, collect_in_process, create_tiny_study, environment_for, parser_for

from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.observations import observe
from robot_stack.datasets.study import Study
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.digest import TOKENIZER_FILE
from robot_stack.policies.pi0.train_config import Pi0TrainConfig
from robot_stack.policies.pi0.training import train_pi0
from robot_stack.policies.pi0.variants import VARIANTS
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.robot.models import PIPER

GIB = 2**30
SMALL_CARD_BYTES = 23 * GIB
"""What a 24 GB card leaves to torch, beside CUDA's own context."""


def two_image_study(root):
    path = create_tiny_study(root).root / "study.yaml"
    path.write_text(path.read_text() + 'images: {main: "{viewpoint}", side: right}\n')
    return collect_in_process(Study.open(root))


def write_random_base(folder, variant, study, tiny):
    """A model, and a tokenizer of its size with one token for each word and for each bin of the state."""
    config_class, model_class = networks.classes_of(variant)
    device, dtype = networks.best_device()
    with device:
        network = networks.tiny_network(8, variant) if tiny else model_class(config_class())
    network.to(dtype).save_pretrained(folder, max_shard_size="100GB")
    size = network.config.vlm_config.text_config.vocab_size
    words = [each.info.instruction for each in study.store.demos()] * 2 + [str(each) for each in range(size)]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(words), model_writer=model, model_type="word", vocab_size=size, minloglevel=2
    )
    (folder / TOKENIZER_FILE).write_bytes(model.getvalue())
    return network.num_parameters()


def train(study, name, config, limit_bytes=None):
    """Says how long a step took after the first report, and how much memory the run needed."""
    gc.collect()
    if on_gpu := torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        total_bytes = torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction((limit_bytes or total_bytes) / total_bytes)
    reports = []
    try:
        train_pi0(study, name, config, listener=lambda each: reports.append((time.monotonic(), each)))
    except RobotStackError as error:
        return str(error)
    (first_s, first), (last_s, last) = reports[0], reports[-1]
    peak = f", peak {torch.cuda.max_memory_allocated() / GIB:.1f} GiB" if on_gpu else ""
    step_s = (last_s - first_s) / (last.done - first.done)
    return f"{step_s:.2f} s a step{peak}, {first.message} to {last.message}"


def round_trips_ms(policy, instruction, count, with_tail):
    random, manifest, tail, found = np.random.default_rng(0), policy.manifest, None, []
    for _ in range(count):
        images = {slot: random.integers(0, 256, (480, 640, 3), np.uint8) for slot in manifest.image_slots}
        observation = observe(manifest, [(images, PIPER.home)], instruction)
        started_s = time.monotonic()
        chunk = policy.infer(replace(observation, tail=tail, delay_steps=0 if tail is None else 2))
        found.append(1000 * (time.monotonic() - started_s))
        tail = chunk[len(chunk) // 2 :] if with_tail else None
    return found


def serve(study, name, count):
    started_s = time.monotonic()
    command = [*COMMAND, "serve", study.paths.checkpoint(name), "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=environment_for(CHECKOUT)
    ) as server:
        try:
            policy = RemotePolicy(server.stdout.readline().rpartition(" ")[2].strip())
            print(f"  The server is ready after {time.monotonic() - started_s:.0f} s")
            for title, with_tail in (("plain", False), ("real-time chunking", True)):
                found = round_trips_ms(policy, study.store.demos()[0].info.instruction, count, with_tail)
                median, slow, worst = np.percentile(found, [50, 95, 100])
                print(
                    f"  Round trip, {title}: median {median:.0f} ms, 95% {slow:.0f} ms, worst {worst:.0f} ms"
                )
            policy.close()
        finally:
            server.terminate()


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--study", type=Path, help="a study to copy; by default, two demos are simulated")
    parser.add_argument("--policy", choices=VARIANTS, help="only this one")
    parser.add_argument("--steps", type=int, default=20, help="of the run with the default micro-batch")
    arguments = parser.parse_args()
    tiny = arguments.tiny
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU", "torch", torch.__version__)
    with tempfile.TemporaryDirectory() as name:
        root, base = Path(name) / "study", Path(name) / "base"
        study = (
            Study.open(shutil.copytree(arguments.study, root)) if arguments.study else two_image_study(root)
        )
        kinds = [arguments.policy] if arguments.policy else itertools.islice(VARIANTS, 1 if tiny else None)
        for kind in kinds:
            variant = VARIANTS[kind]
            print(f"{variant.title}: {write_random_base(base, variant, study, tiny):,} parameters")
            config = Pi0TrainConfig.of(str(base), 0, arguments.steps, variant)
            config = config.model_copy(update={"batch_size": 2}) if tiny else config
            small = config.model_copy(update={"micro_batch": 1, "steps": 12})
            print("  Micro-batch 1, in 23 GiB:", train(study, "small-card", small, SMALL_CARD_BYTES))
            shutil.rmtree(study.paths.checkpoint("small-card"), ignore_errors=True)
            print(f"  Micro-batch {config.micro_batch}:", train(study, kind, config))
            serve(study, kind, 3 if tiny else 50)


if __name__ == "__main__":
    main()
