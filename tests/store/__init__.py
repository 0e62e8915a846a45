import pytest

pytest.register_assert_rewrite("tests.store.fault_injection", "tests.store.support")
