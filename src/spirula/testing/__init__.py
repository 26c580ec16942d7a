"""Helpers for a kernel's tests: comparing arrays, sweeping what devices differ in, and pytest parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spirula.cpu.options import SUBGROUP_SIZES
from spirula.testing.comparison import assert_close
from spirula.testing.sweeps import Outcome, SweepReport, sweep

if TYPE_CHECKING:
    import pytest

__all__ = ["Outcome", "SweepReport", "assert_close", "each_profile", "each_subgroup_size", "sweep"]


def each_subgroup_size(*sizes: int) -> pytest.MarkDecorator:
    """Runs a test once for each of `sizes`, or for all that Spirula has, as its argument `subgroup_size`."""
    import pytest

    return pytest.mark.parametrize("subgroup_size", sizes or SUBGROUP_SIZES, ids=lambda size: f"subgroup{size}")


def each_profile(*profiles: str) -> pytest.MarkDecorator:
    """Runs a test once for each of `profiles` (names or paths), or for all built-in ones, as its argument `profile`."""
    import pytest

    from spirula.devices import all_profiles, find_profile

    chosen = [find_profile(profile) for profile in profiles] or all_profiles()
    return pytest.mark.parametrize("profile", chosen, ids=lambda profile: profile.name)
