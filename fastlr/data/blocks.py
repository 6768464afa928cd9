"""Moved to fastlr.cluster.blocks."""

from fastlr.cluster.blocks import Blocks

__all__ = ["Blocks"]
