"""Device selection, and the training loop's early stopping and checkpoints."""

import numpy as np
import pytest
import torch

from graphweld.errors import OptionError
from graphweld.ml import training


class MemoryCheckpoint:
    state = None

    def read(self):
        return self.state

    def write(self, state):
        self.state = state


class EpochRecorder:
    """A model whose whole state is the number of its last epoch."""

    epoch = 0

    def train_epoch(self, epoch):
        self.epoch = epoch

    def copy_state(self):
        return {"epoch": np.array(self.epoch)}

    def load_state(self, state):
        self.epoch = int(state["epoch"])


def train_recorder(checkpoint, restore_best):
    """Validate every second epoch. The MRR improves until epoch 4, and by less than the minimum at epoch 6."""
    mrr_by_epoch = {2: 0.25, 4: 0.5, 6: 0.501, 8: 0.4, 10: 0.9}
    model = EpochRecorder()
    events = []
    training.run_training_loop(
        "the model",
        model,
        model.train_epoch,
        lambda: mrr_by_epoch[model.epoch],
        max_epochs=10,
        validation_interval=2,
        checkpoint=checkpoint,
        report_event=events.append,
        restore_best=restore_best,
    )
    return model, events


@pytest.mark.parametrize(("thread_limit", "expected"), [(None, 8), ("", 8), ("1", 1), ("3", 3), ("64", 8)])
def test_choose_device_respects_omp_thread_limit(thread_limit, expected, monkeypatch):
    thread_counts = []
    monkeypatch.setattr(training, "CORE_COUNT", 8)
    monkeypatch.setattr(torch, "set_num_threads", thread_counts.append)
    if thread_limit is None:
        monkeypatch.delenv("OMP_THREAD_LIMIT", raising=False)
    else:
        monkeypatch.setenv("OMP_THREAD_LIMIT", thread_limit)
    training.choose_device("cpu")
    assert thread_counts == [expected]


@pytest.mark.parametrize(
    ("device", "has_gpu", "expected"),
    [("auto", False, "cpu"), ("auto", True, "cuda"), ("cpu", True, "cpu"), ("cuda", True, "cuda")],
)
def test_choose_device_resolves_the_option(device, has_gpu, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert training.choose_device(device).type == expected


def test_choose_device_rejects_cuda_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(OptionError, match=r"`device`.*finds no GPU.*'cuda'"):
        training.choose_device("cuda")


@pytest.mark.parametrize("is_cuda", [False, True])
def test_row_operations_sum_over_repeated_indices(is_cuda, monkeypatch):
    """Both branches run on CPU tensors."""
    monkeypatch.setattr(torch.Tensor, "is_cuda", is_cuda)
    values = torch.tensor([[1.0], [2.0], [4.0]], requires_grad=True)
    table = training.add_to_rows(torch.zeros(3, 1), torch.tensor([2, 0, 2]), values)
    assert table.tolist() == [[2], [0], [5]]
    selected = training.select_rows(table, torch.tensor([[2, 2], [0, 1]]))
    assert selected.tolist() == [[[5], [5]], [[2], [0]]]
    selected.sum().backward()
    assert values.grad.tolist() == [[2], [1], [2]]


@pytest.mark.parametrize(("restore_best", "expected_epoch"), [(False, 8), (True, 4)])
def test_training_stops_after_two_validations_without_improvement(restore_best, expected_epoch):
    model, events = train_recorder(MemoryCheckpoint(), restore_best)
    assert [event.step for event in events] == [2, 4, 6, 8]
    assert model.epoch == expected_epoch


def test_checkpoint_has_the_stored_format():
    checkpoint = MemoryCheckpoint()
    train_recorder(checkpoint, restore_best=True)
    actual = {key: array.tolist() for key, array in checkpoint.state.items()}
    assert actual == {"epoch": 8, "best epoch": 4, "progress": [8, 0.5, 2]}


def test_finished_checkpoint_is_restored_without_training():
    checkpoint = MemoryCheckpoint()
    train_recorder(checkpoint, restore_best=True)
    model, events = train_recorder(checkpoint, restore_best=True)
    assert events == []
    assert model.epoch == 4
