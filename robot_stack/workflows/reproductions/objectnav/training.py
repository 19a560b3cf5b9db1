"""Trains an agent: a warm start that imitates shortest paths, and then PPO."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Categorical

from robot_stack.core.records import Record
from robot_stack.workflows.reproductions.objectnav.agent import Agent
from robot_stack.workflows.reproductions.objectnav.houses import DONE
from robot_stack.workflows.reproductions.objectnav.world import TrainingEpisodes, World

# The paper's settings for PPO.
_EPOCHS, _DISCOUNT, _GAE, _CLIP = 4, 0.99, 0.95, 0.1
_VALUE_WEIGHT, _ENTROPY_WEIGHT, _MAX_GRADIENT, _LEARNING_RATE = 0.5, 0.01, 0.5, 3e-4

_REWARD_SCALE = 0.1
"""Values of about 1 keep the critic's loss from swamping the actor's."""


class NavTrainConfig(Record):
    width: int = 128
    episodes: int = 128
    """How many run side by side."""
    rollout_steps: int = 16
    warm_start_updates: int = 400
    warm_start_rate: float = 2e-3
    weight_decay: float = 0.1
    ppo_updates: int = 40

    def with_steps(self, steps: int | None) -> "NavTrainConfig":
        """`steps` is the length of the warm start. PPO keeps its share."""
        if steps is None:
            return self
        ppo_updates = -(-steps * self.ppo_updates // self.warm_start_updates)
        return self.model_copy(update={"warm_start_updates": steps, "ppo_updates": ppo_updates})


@dataclass(frozen=True)
class _Rollout:
    """Its tensors are (steps, episodes), except for `state`."""

    state: Tensor
    features: Tensor
    rows: Tensor
    targets: Tensor
    previous: Tensor
    actions: Tensor
    log_chances: Tensor
    advantages: Tensor
    returns: Tensor


def train(agent: Agent, world: World, config: NavTrainConfig) -> None:
    collector = _Collector(agent.train(), world, config)
    optimiser = torch.optim.AdamW(agent.parameters(), weight_decay=config.weight_decay, fused=True)
    for update in range(config.warm_start_updates):
        left = 1 - update / config.warm_start_updates
        optimiser.param_groups[0]["lr"] = config.warm_start_rate * (0.1 + 0.9 * left)
        _descend(
            agent,
            optimiser,
            _imitation_loss(agent, world, collector.collect(expert_share=max(0, 2 * left - 1))),
        )
    optimiser = torch.optim.AdamW(
        agent.parameters(), _LEARNING_RATE, weight_decay=config.weight_decay, fused=True
    )
    for _ in range(config.ppo_updates):
        rollout = collector.collect(expert_share=0)
        for _ in range(_EPOCHS):
            _descend(agent, optimiser, _ppo_loss(agent, rollout))
    agent.eval()


class _Collector:
    def __init__(self, agent: Agent, world: World, config: NavTrainConfig) -> None:
        self._agent, self._world, self._steps = agent, world, config.rollout_steps
        self._episodes = TrainingEpisodes(world, config.episodes)
        self._state = torch.zeros(config.episodes, config.width)

    @torch.no_grad()
    def collect(self, expert_share: float) -> _Rollout:
        """This share of the actions is taken from a shortest path, as in DAgger."""
        episodes, first_state, steps = self._episodes, self._state, []
        for _ in range(self._steps):
            features, logits, values, self._state = self._think()
            chances = logits.softmax(dim=1)
            expert = self._world.best_actions(episodes.rows, episodes.targets) if expert_share else chances
            actions = chances.lerp(expert, expert_share).multinomial(1)
            seen = features, episodes.rows, episodes.targets, episodes.previous, actions[:, 0]
            rewards = _REWARD_SCALE * episodes.step(actions[:, 0])
            steps.append(
                (*seen, chances.gather(1, actions)[:, 0].log(), values, rewards, episodes.previous != DONE)
            )
        features, rows, targets, previous, actions, log_chances, values, rewards, goes_on = map(
            torch.stack, zip(*steps, strict=True)
        )
        advantages = _advantages(rewards, torch.cat([values, self._think()[2][None]]), goes_on)
        return _Rollout(
            first_state,
            features,
            rows,
            targets,
            previous,
            actions,
            log_chances,
            advantages,
            advantages + values,
        )

    def _think(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The treated features are kept, so that PPO's epochs see the rollout's own random draws."""
        episodes = self._episodes
        features = self._agent.perceive(self._world.features[episodes.rows])
        logits, values, state = self._agent(
            features[None], episodes.targets[None], episodes.previous[None], self._state
        )
        return features, logits[0], values[0], state


def _advantages(rewards: Tensor, values: Tensor, goes_on: Tensor) -> Tensor:
    """Generalised advantage estimation. `values` has one more step than `rewards`."""
    errors = rewards + _DISCOUNT * values[1:] * goes_on - values[:-1]
    for step in reversed(range(len(errors) - 1)):
        errors[step] += _DISCOUNT * _GAE * goes_on[step] * errors[step + 1]
    return errors


def _imitation_loss(agent: Agent, world: World, rollout: _Rollout) -> Tensor:
    logits, values, _ = agent(rollout.features, rollout.targets, rollout.previous, rollout.state)
    best = world.best_actions(rollout.rows.flatten(), rollout.targets.flatten())
    mistakes = torch.nn.functional.cross_entropy(logits.flatten(0, 1), best)
    loss: Tensor = mistakes + _VALUE_WEIGHT * (values - rollout.returns).square().mean()
    return loss


def _ppo_loss(agent: Agent, rollout: _Rollout) -> Tensor:
    logits, values, _ = agent(rollout.features, rollout.targets, rollout.previous, rollout.state)
    policy: Any = Categorical(logits=logits, validate_args=False)
    ratio = (policy.log_prob(rollout.actions) - rollout.log_chances).exp()
    advantages = (rollout.advantages - rollout.advantages.mean()) / (rollout.advantages.std() + 1e-6)
    gain = torch.minimum(ratio * advantages, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantages)
    loss: Tensor = (
        _VALUE_WEIGHT * (values - rollout.returns).square() - gain - _ENTROPY_WEIGHT * policy.entropy()
    )
    return loss.mean()


def _descend(agent: Agent, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    torch.nn.utils.clip_grad_norm_(agent.parameters(), _MAX_GRADIENT)
    optimiser.step()
