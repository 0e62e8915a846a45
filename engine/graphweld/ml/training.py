"""What the torch models share: device selection, trainable parameters, and a resumable loop with early stopping."""

import logging
import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import torch

from graphweld.errors import OptionError
from graphweld.ml.contract import EventCallback, ModelState, ProgressEvent
from graphweld.runtime.parallel import CORE_COUNT

logger = logging.getLogger(__name__)

MAX_STALLED_VALIDATIONS = 2  # training stops after this many consecutive validations without an improvement
MIN_MRR_IMPROVEMENT = 0.005

# The keys of a checkpoint, beside those of the model's own state. They are a stored format.
_PROGRESS_KEY = "progress"  # holds [finished epochs, best MRR, stalled validations]
_BEST_STATE_PREFIX = "best "


class CheckpointStorage(Protocol):
    """Keeps the latest checkpoint of one training."""

    def read(self) -> ModelState | None:
        """Return the checkpoint, or None if there is none."""

    def write(self, state: ModelState, /) -> None:
        """Replace the checkpoint."""


class Checkpointable(Protocol):
    """A model whose weights and optimizer state can be saved and restored."""

    def copy_state(self) -> ModelState:
        """Return a copy of the state, which further training does not modify."""

    def load_state(self, state: ModelState, /) -> None:
        """Load a result of `copy_state`. Keys that are not the model's must be ignored."""


def choose_device(device: str) -> torch.device:
    """Resolve the option `device`, which is auto, cpu or cuda, and set the number of threads that torch uses.

    Raises OptionError if `device` is cuda and there is no GPU.
    """
    if device == "cuda" and not torch.cuda.is_available():
        raise OptionError("device", "cpu or auto, since torch finds no GPU", device)
    # With more threads than OpenMP may start, torch leaves parts of its results uncomputed.
    thread_limit = int(os.environ.get("OMP_THREAD_LIMIT") or CORE_COUNT)
    torch.set_num_threads(min(CORE_COUNT, thread_limit))
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def run_training_loop(
    model_name: str,
    model: Checkpointable,
    train_epoch: Callable[[int], None],
    compute_validation_mrr: Callable[[], float],
    max_epochs: int,
    validation_interval: int,
    checkpoint: CheckpointStorage,
    report_event: EventCallback,
    restore_best: bool = False,
) -> None:
    """Train until `max_epochs`, or until the validation MRR stops improving. Resumes from `checkpoint` if it has one.

    After every `validation_interval` epochs the model is validated, a checkpoint is written and an event is reported,
    whose stage names `model_name`. `train_epoch` receives the 1-based epoch number, and must seed its random numbers
    with it, so that a resumed training equals an uninterrupted one. With `restore_best`, the model ends in the state of
    its last improvement, and otherwise in that of its last epoch.
    """
    epoch = 0
    best_mrr = -1.0
    stalled_count = 0
    best_state: ModelState = {}  # its keys have _BEST_STATE_PREFIX
    if saved_state := checkpoint.read():
        model.load_state(saved_state)
        progress = saved_state[_PROGRESS_KEY]
        epoch = int(progress[0])
        best_mrr = float(progress[1])
        stalled_count = int(progress[2])
        best_state = {key: array for key, array in saved_state.items() if key.startswith(_BEST_STATE_PREFIX)}
        logger.debug("Restored the checkpoint of %s at epoch %d", model_name, epoch)

    while epoch < max_epochs and stalled_count < MAX_STALLED_VALIDATIONS:
        for _ in range(min(validation_interval, max_epochs - epoch)):
            epoch += 1
            train_epoch(epoch)
        mrr = compute_validation_mrr()
        state = model.copy_state()
        if mrr > best_mrr + MIN_MRR_IMPROVEMENT:
            best_mrr = mrr
            stalled_count = 0
            if restore_best:
                best_state = {_BEST_STATE_PREFIX + key: array for key, array in state.items()}
        else:
            stalled_count += 1
        checkpoint.write(state | best_state | {_PROGRESS_KEY: np.array([epoch, best_mrr, stalled_count])})
        report_event(ProgressEvent(f"Training {model_name}", epoch, max_epochs, "epoch", {"MRR": mrr}))

    if best_state:
        model.load_state({key.removeprefix(_BEST_STATE_PREFIX): array for key, array in best_state.items()})


def score_in_batches(
    score_batch: Callable[[slice], torch.Tensor], shape: tuple[int, ...], batch_size: int
) -> np.ndarray:
    """Return a float32 array of `shape`, whose rows `score_batch` computes without gradients, a slice at a time.

    The result is allocated first: a list of small results would keep the large scratch memory between them from being
    returned to the system.
    """
    scores = np.zeros(shape, np.float32)
    with torch.no_grad():
        for start in range(0, len(scores), batch_size):
            batch = slice(start, start + batch_size)
            scores[batch] = score_batch(batch).cpu().numpy()
    return scores


def add_to_rows(table: torch.Tensor, row_indices: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Add `values[i]` to `table[row_indices[i]]` in place, and return `table`. Indices may repeat.

    The order of summation is deterministic. That holds for `index_add_` only on the CPU, and for `index_put_` only on a
    GPU: otherwise they use atomic additions.
    """
    if table.is_cuda:
        return table.index_put_((row_indices,), values, accumulate=True)
    return table.index_add_(0, row_indices, values)


def select_rows(table: torch.Tensor, row_indices: torch.Tensor) -> torch.Tensor:
    """Return `table[row_indices]`, by the operation whose gradient is deterministic on the device of `table`."""
    if table.is_cuda:
        return table[row_indices]
    return table.index_select(0, row_indices.flatten()).unflatten(0, row_indices.shape)


class TrainableParameters:
    """Named float32 tensors with their optimizer. It is `Checkpointable`.

    `initial_values` are arrays or scalars, so that training starts the same on every device. The optimizer is Adam.
    With `sparse_gradients` it is Adagrad, and the tensors are embedding tables that are read by `gather_rows`, so that
    a step updates only those rows.
    """

    def __init__(
        self,
        initial_values: Mapping[str, Any],
        device: torch.device,
        learning_rate: float,
        weight_decay: float = 0,
        sparse_gradients: bool = False,
    ) -> None:
        self._tensors = {
            name: torch.tensor(value, dtype=torch.float32, device=device, requires_grad=True)
            for name, value in initial_values.items()
        }
        optimizer_class = torch.optim.Adagrad if sparse_gradients else torch.optim.Adam
        self._optimizer = optimizer_class(self._tensors.values(), learning_rate, weight_decay=weight_decay)

    def __getitem__(self, name: str) -> torch.Tensor:
        return self._tensors[name]

    def gather_rows(self, name: str, row_indices: np.ndarray) -> torch.Tensor:
        """Look up rows of the table `name`, with a sparse gradient."""
        table = self._tensors[name]
        return torch.nn.functional.embedding(torch.as_tensor(row_indices, device=table.device), table, sparse=True)

    def step(self, loss: torch.Tensor) -> None:
        """Backpropagate the scalar `loss`, and take one optimizer step."""
        self._optimizer.zero_grad()
        loss.backward()
        with torch.sparse.check_sparse_tensor_invariants(False):
            self._optimizer.step()

    def copy_state(self) -> ModelState:
        """Copy each tensor under its name, and its optimizer state under keys such as "name/exp_avg"."""
        optimizer_state = {
            f"{name}/{state_name}": state_tensor
            for name, tensor in self._tensors.items()
            for state_name, state_tensor in self._optimizer.state[tensor].items()
        }
        return {key: tensor.detach().cpu().numpy().copy() for key, tensor in (self._tensors | optimizer_state).items()}

    def load_state(self, state: ModelState) -> None:
        """Load a result of `copy_state`, and ignore any other keys of `state`."""
        for key, array in state.items():
            name, _, state_name = key.partition("/")
            if name not in self._tensors:
                continue
            tensor = self._tensors[name]
            if state_name:
                device = "cpu" if state_name == "step" else tensor.device  # torch keeps step counters on the CPU
                self._optimizer.state[tensor][state_name] = torch.tensor(array, device=device)
            else:
                tensor.data.copy_(torch.as_tensor(array))
