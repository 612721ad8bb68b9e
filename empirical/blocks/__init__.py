"""Test the constants that a block claims against the module that it describes."""

from empirical.blocks.check import check_block
from empirical.blocks.result import BlockCheck

__all__ = ["BlockCheck", "check_block"]
