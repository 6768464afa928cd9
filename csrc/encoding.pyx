"""The loops that turn raw cells into sparse rows. fastlr/encoders/ decides what they do.

Every level and term is a key: a string of bytes, as fastlr/encoders/levels.py defines it.

    column -> Cells -> Scan (with a Field and its Dictionary) -> Block -> spread -> CSR
    dict rows ---------> RowScan (the same Scan, a row at a time) ----------------> CSR
"""

import os

import numpy as np

from fastlr.encoders import levels

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport isfinite, log, rint, sqrt
from libc.stdint cimport (
    INT32_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy, memmove, memset

cnp.import_array()

include "encoding/buffers.pxi"
include "encoding/dictionary.pxi"
include "encoding/sorting.pxi"
include "encoding/cells.pxi"
include "encoding/arrow.pxi"
include "encoding/blocks.pxi"
include "encoding/scan.pxi"
include "encoding/tokens.pxi"
include "encoding/rows.pxi"
