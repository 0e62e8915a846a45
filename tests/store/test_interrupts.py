"""Ctrl-C at every write of each task leaves the old or the new store and output files."""

from tests.store.fault_injection import Fault, check_fault_at_every_write

CTRL_C = Fault(KeyboardInterrupt, exit_status=130, message="interrupted")


def test_ctrl_c_at_every_write_leaves_old_or_new_state(reference_run, initial_workspace, tmp_path_factory, capfd):
    check_fault_at_every_write(CTRL_C, reference_run, initial_workspace, tmp_path_factory, capfd)
