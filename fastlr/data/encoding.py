"""Moved to fastlr.encoders.encoding."""

from fastlr.encoders.encoding import Encoding  # noqa: F401
