"""A full disk or a simulated kill at every write of each task leaves the old or the new store and output files.

test_interrupts.py does the same for Ctrl-C, in a file of its own so that pytest can run both in parallel.
test_kills.py sends real signals.
"""

import errno
from functools import partial

from tests.store.fault_injection import Fault, assert_old_or_new_state, check_fault_at_every_write

FULL_DISK = Fault(partial(OSError, errno.ENOSPC, "No space left"), exit_status=1, message="No space left")


def test_simulated_kill_at_every_write_leaves_old_or_new_state(reference_run):
    for write_index, workspace in enumerate(reference_run.copies_before_writes):
        assert_old_or_new_state(workspace, reference_run, write_index)


def test_full_disk_at_every_write_leaves_old_or_new_state(reference_run, initial_workspace, tmp_path_factory, capfd):
    check_fault_at_every_write(FULL_DISK, reference_run, initial_workspace, tmp_path_factory, capfd)
