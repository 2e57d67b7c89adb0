"""These tests work on a `Lake`."""

from harness.lake_fixtures import background, lake, module_lake

__all__ = ["background", "lake", "module_lake"]
