"""These tests work on a `Lake`."""

import pytest

from harness.lake_fixtures import lake, module_lake

__all__ = ["lake", "module_lake"]

pytest.register_assert_rewrite("formats.oracle")
