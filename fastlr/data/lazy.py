"""Moved to fastlr.cluster.arrays."""

from fastlr.cluster.arrays import Piece, as_target, blaming, is_distributed, map_rows, pieces

__all__ = ["Piece", "as_target", "blaming", "is_distributed", "map_rows", "pieces"]
