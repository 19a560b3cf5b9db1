"""The paper's open-world EmbCLIP agent: frozen CLIP features of the view and of the goal, and a GRU."""

import torch
from torch import Tensor, nn

from robot_stack.workflows.reproductions.objectnav.houses import DONE

_ACTION_WIDTH = 16


class Agent(nn.Module):
    goals: Tensor

    def __init__(self, layer: nn.Module, goals: Tensor, width: int) -> None:
        """`layer` is the condition's treatment of the image features. `goals` are the targets' embeddings."""
        super().__init__()
        centred = goals - goals.mean(dim=0)
        self.register_buffer("goals", centred / centred.norm(dim=1, keepdim=True))
        self.perceive, self.width = layer, width
        self.view = nn.Linear(goals.shape[1], width)
        self.goal = nn.Linear(goals.shape[1], 2 * width)
        nn.init.normal_(self.goal.weight, std=0.5)
        self.previous = nn.Embedding(DONE + 1, _ACTION_WIDTH)
        self.memory = nn.GRUCell(width + _ACTION_WIDTH, width)
        self.heads = nn.Linear(width, DONE + 2)

    def forward(
        self, features: Tensor, targets: Tensor, previous: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Takes (steps, batch, ...) from `perceive`. Gives the actions' logits, values and the last state.

        The state is cleared wherever the previous action was `DONE`.
        """
        seen = self.view(features)
        gain, bias = self.goal(self.goals)[targets].chunk(2, dim=2)
        inputs, states = torch.cat([(seen * (1 + gain) + bias).relu(), self.previous(previous)], dim=2), []
        for each, goes_on in zip(inputs, previous != DONE, strict=True):
            state = self.memory(each, state * goes_on[:, None])
            states.append(state)
        outputs = self.heads(torch.stack(states))
        return outputs[..., :-1], outputs[..., -1], state
