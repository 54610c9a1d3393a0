"""The optimizer: what happens at a step, and what is saved."""

import copy
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor, distributed

from steepest.torch import rates, update
from steepest.torch.eigenbasis import affordable_rank
from steepest.torch.history import History, Verdict
from steepest.torch.spikes import Action, SpikeDetector
from steepest.torch.update import Layer

# A return to earlier weights loses this many steps at most.
SNAPSHOT_EVERY = 20
NO_RATE = (
    "This optimizer chooses its own learning rate, so leave lr out. "
    "To slow a group down or speed it up, give it rate_scale, such as 0.1."
)


class Optimizer(torch.optim.Optimizer):
    """Trains a model with no learning rate, schedule or warm-up to choose.

    ``total_steps`` is how often ``step`` will be called. Without it, training can stop at any time.

    ``weight_decay`` is as in AdamW; by default matrices get a light one and vectors none. ``rate_scale``
    multiplies the rates that are chosen. These two and ``maximize`` can differ between parameter groups.

    ``process_group`` holds the replicas over which the loss is averaged; by default, all processes.

    >>> w = torch.zeros(2, requires_grad=True)
    >>> optimizer = Optimizer([w], total_steps=200)
    >>> for _ in range(200):
    ...     optimizer.zero_grad()
    ...     loss = (w - torch.tensor([3.0, -40.0])).square().sum()
    ...     loss.backward()
    ...     _ = optimizer.step(loss=loss)
    >>> w.detach().round(decimals=1)
    tensor([  3., -40.])
    """

    def __init__(
        self,
        params: Iterable[Any],
        *,
        total_steps: int | None = None,
        weight_decay: float | None = None,
        maximize: bool = False,
        rate_scale: float = 1.0,
        process_group: Any = None,
        lr: None = None,
    ) -> None:
        if lr is not None:
            raise TypeError(NO_RATE)
        if total_steps is not None and not (isinstance(total_steps, Integral) and total_steps > 0):
            raise ValueError(f"total_steps must be a positive whole number or None, not {total_steps!r}.")
        self.total_steps = None if total_steps is None else int(total_steps)
        self.process_group = process_group
        self.history, self.detector = History(), SpikeDetector()
        # Training frameworks and schedulers expect an "lr". It is one more factor on the rates.
        defaults = {"lr": 1.0, "weight_decay": weight_decay, "maximize": maximize, "rate_scale": rate_scale}
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        options = self.defaults | param_group
        if options["lr"] != 1:
            raise ValueError(NO_RATE)
        for name in ("rate_scale", "weight_decay"):
            value = 0 if name == "weight_decay" and options[name] is None else options[name]
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise ValueError(f"{name} must be a number from 0 up, not {value!r}.")
        super().add_param_group(param_group)

    @property
    def verdict(self) -> Verdict:
        """Whether training is improving, settled or diverging, with the numbers behind it."""
        return self.history.verdict(self.maximizes)

    @property
    def skipped(self) -> int:
        """The steps that were not taken because a gradient was not finite."""
        return self.history.skipped

    @property
    def spikes(self) -> int:
        return self.history.spikes

    @property
    def rates(self) -> dict[str, float]:
        """Each parameter's latest learning rate, by its name, or else by its place and shape."""
        names = [name for group in self.param_groups for name in group.get("param_names", ())]
        names = names or [
            f"{k} ({'×'.join(map(str, p.shape)) or 1})" for k, p in enumerate(self._parameters())
        ]
        return dict(zip(names, self._rates(), strict=True))

    @property
    def maximizes(self) -> bool:
        return all(group["maximize"] for group in self.param_groups)

    def step(self, closure: Callable[[], Any] | None = None, *, loss: Any = None) -> Any:
        """Take one step. The ``loss``, given or returned by the closure, allows a verdict and recovery."""
        if closure is not None:
            if not callable(closure):
                raise TypeError("step takes a closure first. Give the loss by name: step(loss=loss).")
            with torch.enable_grad():
                returned = closure()
            loss = returned if loss is None else loss
        device = self._parameters()[0].device
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            self._step(self._layers(), None if loss is None else self._shared(loss, device))
        return loss

    def _step(self, layers: Sequence[Layer], loss: float | None) -> None:
        history, lengths = self.history, gradient_lengths(layers)
        history.steps += 1
        if self.total_steps and history.steps == self.total_steps + 1:
            message = f"Training has gone past total_steps={self.total_steps}, so the rates rise again."
            warnings.warn(message, stacklevel=4)
        # The squares of the gradient must be finite too.
        finite = math.isfinite(sum(lengths))
        history.skipped += not finite
        action = Action.STEP if loss is None else self._judge(loss)
        taken = finite and action is Action.STEP
        history.skipped_in_a_row = 0 if taken else history.skipped_in_a_row + 1
        if action is Action.ROLL_BACK:
            self._roll_back()
        elif taken:
            self._start([layer for layer in layers if "step" not in layer.state])
            if loss is not None:
                self._snapshot(layers)
            update.update(layers, lengths, rates.schedule(history.steps, self.total_steps))
        history.add(loss if taken else None, self._rates())

    def _parameters(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"]]

    def _rates(self) -> list[float]:
        return [self.state.get(p, {}).get("rate", 0.0) for p in self._parameters()]

    def _layers(self) -> list[Layer]:
        layers = []
        for group in self.param_groups:
            for p in group["params"]:
                if (gradient := p.grad) is not None and p.requires_grad and p.numel():
                    weights, gradient = real(p), real(gradient.coalesce() if gradient.is_sparse else gradient)
                    layers.append(
                        Layer(weights, gradient.to(update.working_type(weights)), self.state[p], group)
                    )
        return layers

    def _shared(self, loss: Any, device: torch.device) -> float:
        """The mean over the replicas, which must all skip the same steps to keep the same weights."""
        if isinstance(loss, Tensor) and loss.numel() != 1:
            raise ValueError(f"The loss must be one number, but has the shape {tuple(loss.shape)}.")
        if not (distributed.is_available() and distributed.is_initialized()):
            return float(loss)
        total = torch.tensor(float(loss), device=device)
        distributed.all_reduce(total, group=self.process_group)
        return float(total) / distributed.get_world_size(self.process_group)

    def _start(self, layers: Sequence[Layer]) -> None:
        if layers:
            matrices = [w for w, gradient, *_ in layers if w.ndim > 1 and not gradient.is_sparse]
            rank, pretrained = affordable_rank(matrices), rates.is_pretrained(self._parameters())
            for layer in layers:
                update.start(layer, rank, pretrained)

    def _judge(self, loss: float) -> Action:
        action = self.detector.judge(-loss if self.maximizes else loss)
        if self.detector.high == 1 and math.isfinite(loss):
            self.history.add_spike(loss)
        return action

    def _snapshot(self, layers: Sequence[Layer]) -> None:
        """Keep weights whose loss has just been found good. Those of a 32-bit matrix keep 16 bits."""
        for weights, _, state, _ in layers:
            if state["step"] % SNAPSHOT_EVERY == 0 or "snapshot" not in state:
                halved = (
                    {torch.float32: torch.bfloat16, torch.float64: torch.float32} if weights.ndim > 1 else {}
                )
                state["snapshot"] = weights.to(halved.get(weights.dtype, weights.dtype), copy=True)

    def _roll_back(self) -> None:
        saved = [(p, state) for p, state in self.state.items() if "snapshot" in state and p.requires_grad]
        self.history.rollbacks += bool(saved)
        for p, state in saved:
            real(p).copy_(state["snapshot"])
            state["momentum"].zero_()
            state["gain"] /= 2

    def _run(self) -> dict[str, Any]:
        return {
            "total_steps": self.total_steps,
            "history": asdict(self.history),
            "detector": asdict(self.detector),
        }

    def _resume(self, run: dict[str, Any]) -> None:
        self.history, self.detector = (
            History(**copy.deepcopy(run["history"])),
            SpikeDetector(**run["detector"]),
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"run": self._run()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume. A ``total_steps`` given to this optimizer stands; otherwise the saved one is used."""
        if "run" not in state_dict:
            raise ValueError(
                "This state was not saved by steepest's Optimizer. Load only the model's weights."
            )
        # The base class would convert every tensor to its parameter's type, and so change it.
        super().load_state_dict(state_dict | {"state": {}})
        keys = [key for group in state_dict["param_groups"] for key in group["params"]]
        for key, p in zip(keys, self._parameters(), strict=True):
            for name, value in state_dict["state"].get(key, {}).items():
                self.state[p][name] = value.to(p.device, copy=True) if isinstance(value, Tensor) else value
        self._resume(state_dict["run"])
        self.total_steps = self.total_steps or state_dict["run"]["total_steps"]

    def __getstate__(self) -> dict[str, Any]:
        own = {"total_steps": self.total_steps, "history": self.history, "detector": self.detector}
        return super().__getstate__() | own | {"process_group": None}


def real(tensor: Tensor) -> Tensor:
    """A complex vector stays a vector, so that it is treated as a real one is."""
    if not tensor.is_complex():
        return tensor
    pairs = torch.view_as_real(tensor.resolve_conj())
    return pairs.flatten() if tensor.ndim < 2 else pairs


def gradient_lengths(layers: Sequence[Layer]) -> list[float]:
    """Not finite if an entry is not, or if the sum of their squares overflows."""
    if not layers:
        return []
    norms = torch._foreach_norm([g.values() if g.is_sparse else g for _, g, *_ in layers])
    return torch.stack([norm.to(norms[0].device) for norm in norms]).tolist()
