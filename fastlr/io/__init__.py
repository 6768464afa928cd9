"""LIBSVM files: `label index:value index:value ...`, a row to a line."""

from fastlr.io.loading import iter_svmlight, load_svmlight
from fastlr.io.writing import dump_svmlight

__all__ = ["dump_svmlight", "iter_svmlight", "load_svmlight"]
