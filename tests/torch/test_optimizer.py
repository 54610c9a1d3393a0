import copy
import io
import math
import subprocess
import sys

import pytest
import torch
from torch import nn

from steepest.torch import Optimizer, eigenbasis, rates, update


def descend(parameters, f, steps, **options):
    optimizer = Optimizer(parameters, total_steps=steps, **options)
    for _ in range(steps):
        optimizer.zero_grad()
        f().backward()
        optimizer.step()
    return optimizer


@pytest.mark.parametrize("scale", [1e-2, 1.0, 1e5])
@pytest.mark.parametrize("total", [300, None])
def test_it_trains_targets_in_any_units(make, scale, total):
    task = make(scale=scale)
    task.run(300, total_steps=total)
    assert task.error() < 0.08


def test_it_beats_a_sweep_of_adamw_in_the_same_steps(make):
    errors = []
    for rate in (3e-3, 1e-2, 3e-2, 1e-1):
        task = make()
        peer = torch.optim.AdamW(task.model.parameters(), rate)
        schedule = torch.optim.lr_scheduler.LinearLR(peer, 1.0, 0.0, 200)
        for step in range(200):
            peer.zero_grad()
            task.loss(step).backward()
            peer.step()
            schedule.step()
        errors.append(task.error())
    task = make()
    task.run(200, total_steps=200)
    assert task.error() < min(errors)


def test_the_units_of_the_loss_do_not_change_the_steps(make):
    one, other = make(), make()
    for task, unit in ((one, 1.0), (other, 2.0**-20)):
        descend(task.model.parameters(), lambda task=task, unit=unit: unit * task.loss(0), 20)
    assert torch.equal(one.weights(), other.weights())


def test_maximize_mirrors_a_descent(make):
    one, other = make(), make()
    descend(one.model.parameters(), lambda: one.loss(0), 30)
    descend(other.model.parameters(), lambda: -other.loss(0), 30, maximize=True)
    assert torch.equal(one.weights(), other.weights())


def test_a_closure_is_the_same_as_the_plain_loop(make):
    one, other = make(), make()
    one.run(25)
    optimizer = Optimizer(other.model.parameters())
    for step in range(25):

        def closure(step=step):
            optimizer.zero_grad()
            (loss := other.loss(step)).backward()
            return loss

        with torch.no_grad():
            assert optimizer.step(closure).requires_grad
    assert torch.equal(one.weights(), other.weights()) and len(optimizer.history.losses()) == 25


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_saved_state_resumes_bit_for_bit(make, dtype):
    def spoil(step):
        return 50.0 * (36 <= step < 42)

    whole, resumed = make(dtype, width=80), make(dtype, width=80)
    first = whole.train(Optimizer(whole.model.parameters(), total_steps=70), range(37), spoil)
    torch.save([whole.model.state_dict(), first.state_dict()], file := io.BytesIO())
    weights, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    resumed.model.load_state_dict(weights)
    second = Optimizer(resumed.model.parameters())
    second.load_state_dict(state)
    twin, third = copy.deepcopy((whole, first))
    for task, optimizer in ((whole, first), (resumed, second), (twin, third)):
        task.train(optimizer, range(37, 70), spoil)
    assert torch.equal(whole.weights(), resumed.weights()) and torch.equal(whole.weights(), twin.weights())
    assert first.history == second.history and first.history.rollbacks == 1


def test_groups_frozen_unused_and_late_parameters(task):
    first, _, last = task.model
    unused, before = nn.Parameter(torch.ones(3, 3)), copy.deepcopy(task.model)
    first.weight.requires_grad_(False)
    groups = [{"params": [first.weight, last.weight, unused]}, {"params": [first.bias], "rate_scale": 0}]
    optimizer = task.train(Optimizer(groups, weight_decay=0.1), range(20))
    assert torch.equal(first.weight, before[0].weight) and torch.equal(first.bias, before[0].bias)
    assert (unused == 1).all() and not torch.equal(last.weight, before[2].weight)
    first.weight.requires_grad_(True)
    optimizer.add_param_group({"params": last.bias})
    task.train(optimizer, range(20, 250), lambda step: last.zero_grad() or 0.0)
    assert task.error() < 0.1 and not torch.equal(last.bias, before[2].bias)


def test_weight_decay_is_decoupled_and_can_be_turned_off():
    decayed, kept = nn.Parameter(torch.ones(4)), nn.Parameter(torch.ones(4, 4))
    optimizer = Optimizer([{"params": decayed, "weight_decay": 0.5}, {"params": kept}], weight_decay=0)
    total = 0.0
    for _ in range(30):
        decayed.grad, kept.grad = torch.zeros(4), torch.zeros(4, 4)
        optimizer.step()
        total += optimizer.rates["0 (4)"]
    assert total > 0.1 and decayed.tolist() == pytest.approx([math.exp(-0.5 * total)] * 4, rel=1e-5)
    assert (kept == 1).all()


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_sparse_gradients_train_and_touch_only_their_rows(kind):
    torch.manual_seed(0)
    table, target = kind(300, 8, sparse=True), torch.randn(200, 8)
    before = table.weight.detach().clone()

    def loss():
        rows = torch.randint(200, (32, 1))
        return (table(rows).view(32, 8) - target[rows[:, 0]]).square().mean()

    descend(table.parameters(), loss, 400)
    assert (table.weight[:200] - target).square().mean() < 0.01
    assert torch.equal(table.weight[200:], before[200:])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision(task, dtype):
    optimizer, scaler = Optimizer(task.model.parameters(), total_steps=250), torch.amp.GradScaler("cpu")
    for step in range(250):
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype):
            loss = task.loss(step)
            scaler.scale(loss).backward()
            scaler.step(optimizer, loss=loss)
        scaler.update()
    assert task.error() < 0.03


def test_steps_below_the_rounding_of_half_precision_add_up():
    w = nn.Parameter(torch.ones(3, dtype=torch.bfloat16))
    exact = nn.Parameter(torch.ones(3))
    for p in (w, exact):
        descend([p], p.sum, 12, rate_scale=0.1)
    assert w.tolist() == pytest.approx(exact.tolist(), abs=0.002) and (w < 1).all()


@pytest.mark.parametrize("shape", [(), (1,), (5,), (1, 7), (7, 1), (3, 4), (90, 70), (4, 3, 2, 2), (0, 3)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_any_shape_reaches_the_bottom_of_a_bowl(shape, dtype):
    torch.manual_seed(0)
    w, target = nn.Parameter(torch.zeros(shape, dtype=dtype)), torch.randn(shape, dtype=dtype)
    if len(shape) == 4:
        w.data = w.data.contiguous(memory_format=torch.channels_last)
    descend([w], lambda: (w - target).abs().square().sum(), 120, weight_decay=0)
    assert torch.allclose(w, target, atol=0.02)


def test_the_default_decay_leaves_a_linear_fit_at_least_squares():
    torch.manual_seed(0)
    X = (torch.randn(500, 5) + torch.randn(500, 1)) * torch.tensor([0.1, 1, 1, 10, 100])
    y = X @ torch.tensor([[30.0], [1], [-2], [0.3], [0.01]]) + torch.randn(500, 1)
    model = nn.Linear(5, 1, bias=False)
    descend(model.parameters(), lambda: (model(X) - y).square().mean(), 400)
    assert torch.allclose(model.weight.T, torch.linalg.lstsq(X, y).solution, rtol=0.02)


def test_a_linear_model_copes_with_columns_in_mixed_units():
    torch.manual_seed(0)
    X = torch.randn(500, 5)
    y = X @ torch.randn(5, 1) + 0.01 * torch.randn(500, 1)
    X, model = X * torch.tensor([0.01, 0.1, 1, 10, 100]), nn.Linear(5, 1)

    def loss():
        rows = torch.randint(500, (32,))
        return (model(X[rows]) - y[rows]).square().mean()

    descend(model.parameters(), loss, 600)
    assert (model(X) - y).square().mean() < 2e-4


def test_an_ordinary_weight_decay_lets_weights_grow():
    torch.manual_seed(0)
    X, model = torch.randn(30, 4), nn.Linear(4, 4)
    descend(model.parameters(), lambda: (model(X) - 1000 * X).square().mean(), 200, weight_decay=0.01)
    assert torch.allclose(model.weight, 1000 * torch.eye(4), atol=10)


def test_it_leaves_gradients_and_the_random_stream_alone_and_names_its_device(make):
    task = make(width=80)
    optimizer = Optimizer(task.model.parameters())
    for step in range(6):
        (loss := task.loss(step) * 100**step).backward()
        gradients, stream = [p.grad.clone() for p in task.model.parameters()], torch.get_rng_state()
        with torch.device("meta"):  # A tensor made on the default device would not mix with the rest.
            optimizer.step(loss=loss)
        assert all(map(torch.equal, gradients, (p.grad for p in task.model.parameters())))
        assert torch.equal(stream, torch.get_rng_state())
    assert all(t.is_cpu for state in optimizer.state.values() for t in state.values() if torch.is_tensor(t))


@pytest.mark.parametrize("sizes", [(64, 64, 64), (13, 64, 64, 1), (3000, 2), (48,) * 5, (784, 512, 512, 10)])
def test_the_state_is_at_most_twice_adamws(sizes):
    weights = [nn.Parameter(torch.randn(shape)) for shape in zip(sizes[1:], sizes, strict=False)]
    optimizer = Optimizer(weights)
    sum(w.square().sum() for w in weights).backward()
    optimizer.step(loss=1.0)
    held = sum(t.nbytes for state in optimizer.state.values() for t in state.values() if torch.is_tensor(t))
    assert held <= 2 * (2 * sum(w.nbytes for w in weights))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_large_layer_takes_the_same_steps_in_blocks(monkeypatch, dtype):
    monkeypatch.setattr(eigenbasis, "LARGE_MODEL", 0)
    monkeypatch.setattr(rates, "GAIN_SPEED", 0.0)  # In blocks it is a step behind.
    ends = []
    for block in (10**9, 700):
        monkeypatch.setattr(update, "CPU_BLOCK", block)
        torch.manual_seed(0)
        w = nn.Parameter(torch.zeros(45, 10, 3, 3, dtype=dtype))
        descend([w], lambda w=w: (w * (torch.randn(w.shape) + 1)).sum(), 10)
        ends.append(w.detach().double())
    assert (ends[0] - ends[1]).norm() < 0.02 * ends[0].norm() and ends[0].mean() < 0


def test_training_goes_on_past_the_total_with_a_warning(task):
    with pytest.warns(UserWarning, match="past total_steps=10"):
        task.run(200, total_steps=10)
    assert task.error() < 0.05


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lr": 1e-3}, "leave lr out"),
        ({"total_steps": 0}, "total_steps"),
        ({"total_steps": 10.5}, "total_steps"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"rate_scale": math.nan}, "rate_scale"),
    ],
)
def test_bad_options_are_named(task, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Optimizer(task.model.parameters(), **options)


def test_misuse_is_named(task):
    with pytest.raises(ValueError, match="rate_scale"):
        Optimizer([{"params": task.model.parameters(), "lr": 1e-3}])
    optimizer = Optimizer(task.model.parameters())
    with pytest.raises(TypeError, match=r"step\(loss=loss\)"):
        optimizer.step(task.loss(0))
    with pytest.raises(ValueError, match="one number"):
        optimizer.step(loss=torch.ones(2))
    with pytest.raises(ValueError, match="another model"):
        Optimizer(type(task)(width=5).model.parameters()).load_state_dict(task.run(1).state_dict())
    with pytest.raises(ValueError, match="not saved by"):
        optimizer.load_state_dict(torch.optim.AdamW(task.model.parameters()).state_dict())


REPLICA = """
import sys, torch, steepest
rank = int(sys.argv[1])
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 3))
optimizer = steepest.torch.Optimizer(model.parameters(), total_steps=80)
for step in range(80):
    X = torch.randn(16, 4)
    loss = (model(X) - X[:, :3] - 100 * (rank and 30 <= step < 35)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step(loss=loss)
assert loss < 0.01
print(optimizer.spikes, model.module.weight.tolist())
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_replicas_stay_equal_when_only_one_sees_a_spike(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    commands = [[sys.executable, "-c", REPLICA, rank, (tmp_path / "store").as_uri()] for rank in "01"]
    replicas = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        first, second = (replica.communicate(timeout=600)[0] for replica in replicas)
    finally:
        for replica in replicas:
            replica.kill()
    assert first == second and first.startswith("1 ")
