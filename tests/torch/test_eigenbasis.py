import pytest
import torch

from steepest.torch.eigenbasis import Eigenbasis, Plan, Rotation


@pytest.mark.parametrize(("size", "rank"), [(5, 5), (12, 8), (100, 6)])
def test_a_rotation_is_orthogonal_and_leads_with_its_vectors(size, rank):
    torch.manual_seed(0)
    vectors, identity = torch.randn(size, rank).double(), torch.eye(size).double()
    rotation = Rotation.onto(vectors)
    Q = rotation.apply(identity, axis=1)
    assert torch.allclose(Q.T @ Q, identity) and torch.allclose(rotation.apply(identity), Q.T)
    assert all(
        torch.allclose(rotation.apply(M, axis, back=True), identity) for axis, M in enumerate((Q.T, Q))
    )
    assert rotation.apply(vectors).tril(-1).abs().max() < 1e-12


def test_the_basis_finds_the_leading_eigenvectors_past_dead_units():
    torch.manual_seed(0)
    vectors = torch.cat([torch.zeros(20, 80), torch.linalg.qr(torch.randn(80, 80)).Q])
    spread = vectors * torch.tensor([30, 10, 4] + [1.0] * 77)
    state = {"momentum": torch.zeros(100, 50), "squares": torch.zeros(100, 50)}
    Eigenbasis.start(state, spread @ torch.randn(80, 50), Plan(4, (0, 1), 1))
    for _ in range(10):
        basis = Eigenbasis(state, torch.float32)
        basis.observe(basis.rotate(spread @ torch.randn(80, 50)))
        basis.renew(1)
    assert Eigenbasis(state, torch.float32).rotations[0].apply(vectors).diagonal()[:3].abs().min() > 0.95
