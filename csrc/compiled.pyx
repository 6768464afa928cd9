"""The one step from Python's objects to a compiled kernel, for Cython's and Numba's alike."""

from itertools import product
from typing import get_args

import numpy as np

from fastlr.kernels.types import dtypes_of, fields_of, is_writable

cimport cython
cimport numpy as cnp

cnp.import_array()

cdef enum:
    WHOLE
    REAL
    TRUTH
    ARRAY

cdef dict KINDS = {int: WHOLE, float: REAL, bool: TRUTH}


@cython.final
cdef class CompiledKernel:
    """Checks the arguments against `kernel`'s annotations, and runs it without the GIL.

    `locate(dtypes)` gives the address of its Function for these dtypes of the arrays that have a
    choice. It is asked when they are first met.
    """

    def __cinit__(self, kernel, locate):
        self.name, self.locate, self.fields = kernel.__name__, locate, []
        kinds, choices = [], []
        for kind in fields_of(kernel):
            self.fields.append(len(fields_of(kind)))
            kinds += fields_of(kind) or [kind]
        returned = kernel.__annotations__["return"]
        self.returns_tuple = len(get_args(returned)) > 0
        self.results = bytes([KINDS[kind] for kind in get_args(returned) or [returned] if kind])
        if max(len(kinds), len(self.results)) > MOST_SLOTS:
            raise TypeError(f"{self.name} has more than {MOST_SLOTS} arguments and fields")
        cdef Py_ssize_t place, k
        for place, kind in enumerate(kinds):
            dtypes = dtypes_of(kind)
            self.parameters[place].kind = ARRAY if dtypes else KINDS[kind]
            self.parameters[place].writable = dtypes and is_writable(kind)
            self.parameters[place].choices = len(dtypes)
            for k, dtype in enumerate(dtypes):
                self.parameters[place].dtypes[k] = np.dtype(dtype).num
            if len(dtypes) > 1:
                choices.append(dtypes)
        self.variants = list(product(*choices))
        if len(self.variants) > MOST_VARIANTS:
            raise TypeError(f"{self.name} may take one Csr or one Values array")

    def __call__(self, *arguments):
        cdef Slot slots[MOST_SLOTS]
        cdef Slot results[MOST_SLOTS]
        cdef Py_ssize_t k, fields, place = 0, variant = 0
        if len(arguments) != len(self.fields):
            raise TypeError(f"{self.name} takes {len(self.fields)} arguments, not {len(arguments)}")
        for k in range(len(arguments)):
            fields, argument = self.fields[k], arguments[k]
            if fields and not (isinstance(argument, tuple) and len(<tuple>argument) == fields):
                raise TypeError(f"{self.name} needs a record of {fields} fields, not {argument!r}")
            for field in range(max(fields, 1)):
                variant *= max(self.parameters[place].choices, 1)
                variant += self.fill(slots, place, (<tuple>argument)[field] if fields else argument)
                place += 1
        cdef Function function = self.function(variant)
        with nogil:
            function(slots, results)
        if self.returns_tuple:
            return tuple([boxed(self.results[k], results[k]) for k in range(len(self.results))])
        return boxed(self.results[0], results[0]) if self.results else None

    cdef Function function(self, Py_ssize_t variant) except NULL:
        if self.functions[variant] == NULL:
            self.functions[variant] = <Function><size_t>self.locate(self.variants[variant])
        return self.functions[variant]

    cdef Py_ssize_t fill(self, Slot* slots, Py_ssize_t place, object value) except -1:
        """Put a value in its slot. For an array, return which of its choices of dtype it has."""
        cdef Parameter* parameter = &self.parameters[place]
        if parameter.kind == WHOLE:
            slots[place].whole = value
        elif parameter.kind == REAL:
            slots[place].real = value
        elif parameter.kind == TRUTH:
            slots[place].whole = <bint>value
        else:
            choice = dtype_among(value, parameter)
            slots[place].array = cnp.PyArray_DATA(<cnp.ndarray>value)
            return choice
        return 0


cdef inline Py_ssize_t dtype_among(object array, const Parameter* parameter) except -1:
    cdef int k, dtype
    if (
        cnp.PyArray_Check(array)
        and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array)
        and (not parameter.writable or cnp.PyArray_ISWRITEABLE(<cnp.ndarray>array))
    ):
        dtype = cnp.PyArray_TYPE(<cnp.ndarray>array)
        for k in range(parameter.choices):
            if dtype == parameter.dtypes[k]:
                return k
        for k in range(parameter.choices):  # C has two names for int64.
            if cnp.PyArray_EquivTypenums(dtype, parameter.dtypes[k]):
                return k
    names = [cnp.PyArray_DescrFromType(parameter.dtypes[k]).name for k in range(parameter.choices)]
    raise TypeError(
        f"a kernel needs a contiguous{', writable' if parameter.writable else ''} array of "
        f"{' or '.join(names)}, not {array!r}"
    )


cdef inline object boxed(char kind, Slot slot):
    if kind == REAL:
        return slot.real
    if kind == TRUTH:
        return slot.whole != 0
    return slot.whole
