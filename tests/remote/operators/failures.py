"""A call that failed never yields a value."""

import torch

from tests.remote.surface import raises


def _failed():
    return torch.ones(3, device="cuda").index_select(0, torch.tensor([7]).cuda())


def mistakes_in_shapes_are_raised_at_once():
    x = torch.ones(2, 3, device="cuda")
    for mistake in (
        lambda: x @ x,
        lambda: x.add_(x.t()),
        lambda: x.long().add_(0.5),
        lambda: x[0].expand(2, 3).mul_(2),
    ):
        with raises(RuntimeError, "") as caught:
            mistake()
        assert "earlier call" not in str(caught.exception)
    assert x.sum().item() == 6


def autograd_knows_what_an_optimizer_has_overwritten():
    for make in (torch.optim.SGD, torch.optim.Adam):
        weight, x = (torch.ones(2, device="cuda", requires_grad=True) for _ in range(2))
        loss = (weight * x).sum()
        loss.backward(retain_graph=True)
        make([weight], 0.5, foreach=True).step()
        with raises(RuntimeError, "modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        torch._foreach_add_([kept := torch.ones(1, device="cuda")], 1)
    assert kept.item() == 2


def a_later_error_comes_at_the_next_wait():
    sound, result = torch.ones(1, device="cuda"), _failed()
    with raises(IndexError, "earlier call of aten::index_select"):
        sound.item()
    assert sound.item() == 1
    sound.add_(result)
    for read in (result.cpu, lambda: (result * 2).item(), sound.tolist, result.nonzero, lambda: result.to("cuda:1")):
        with raises(IndexError, "index_select"):
            read()
    assert torch.ones(2, device="cuda").sum().item() == 2


def a_failed_write_spoils_every_view():
    base = torch.zeros(4, device="cuda")
    base[2:].index_add_(0, torch.tensor([0, 9]).cuda(), torch.ones(2).cuda())
    for _ in range(2):
        with raises((IndexError, RuntimeError), "index_add_"):
            base[:1].item()


def running_statistics_are_spoiled_too():
    norm = torch.nn.BatchNorm1d(1).cuda()
    norm(torch.ones(2, 1).cuda())
    norm(torch.stack([_failed()] * 2))
    for _ in range(2):
        with raises(IndexError, ""):
            norm.running_mean.item()


def an_assertion_does_not_wait_but_is_heard():
    torch._assert_async(torch.zeros(1, device="cuda"), "all zeros")
    with raises(RuntimeError, "all zeros"):
        torch.cuda.synchronize()


def sparse_gradients_are_refused():
    embedding = torch.nn.Embedding(4, 2, sparse=True).cuda()
    with raises(RuntimeError, "sparse"):
        embedding(torch.tensor([1]).cuda()).sum().backward()
