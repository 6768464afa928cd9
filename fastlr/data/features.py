"""Moved to fastlr.encoders.features."""

from fastlr.encoders.features import (  # noqa: F401
    encoded_matrix,
    encoded_row,
    is_frame,
    training_matrix,
)
