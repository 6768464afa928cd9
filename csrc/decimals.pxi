# Decimal text to numbers, correctly rounded. Readers may look 8 bytes past the end of a number.

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport NAN, isfinite
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

cdef extern from "<charconv>" nogil:
    cdef cppclass Parsed "std::from_chars_result":
        const char* ptr
    Parsed from_chars "std::from_chars"(const char* first, const char* last, double& value)

cdef extern from * nogil:
    """
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are read eight at a time");
    #define fastlr_high_half(a, b) ((uint64_t)(((unsigned __int128)(a) * (b)) >> 64))
    """
    uint64_t high_half "fastlr_high_half"(uint64_t a, uint64_t b)
    int leading_zeros "__builtin_clzll"(uint64_t bits)
    int trailing_zeros "__builtin_ctzll"(uint64_t bits)

cdef enum:
    # Decimal exponents up to this size take the short path; all of them would crowd the cache.
    REACH = 64

cdef uint64_t TENS[20]
# 10^e is TOP_BITS[REACH + e] 2^SHIFTS[REACH + e], rounded down to 64 bits.
cdef uint64_t TOP_BITS[2 * REACH + 1]
cdef int SHIFTS[2 * REACH + 1]


cdef fill_tables():
    cdef object ten = 10, guard = 512, e
    for e in range(20):
        TENS[e] = ten ** e
    for e in range(-REACH, REACH + 1):
        scaled = (ten ** max(e, 0) << guard) // ten ** max(-e, 0)
        excess = scaled.bit_length() - 64
        TOP_BITS[REACH + e], SHIFTS[REACH + e] = scaled >> excess, excess - guard


fill_tables()


cdef inline bint is_digit(char c) noexcept nogil:
    return <unsigned char>(c - c"0") < 10


cdef inline bint ends_token(char c) noexcept nogil:
    return <unsigned char>c <= c" " or c == c"#"


cdef inline int eight_digits(const char* p, uint64_t* number) noexcept nogil:
    """Read up to eight digits at once, with no branch on their count, which is returned."""
    cdef uint64_t word
    memcpy(&word, p, 8)
    word ^= 0x3030303030303030ULL
    cdef uint64_t others = (word | (word + 0x7676767676767676ULL)) & 0x8080808080808080ULL
    cdef int count = trailing_zeros(others) >> 3 if others else 8
    word = word << (32 - 4 * count) << (32 - 4 * count)
    word = (word * 2561) >> 8 & 0x00FF00FF00FF00FFULL
    word = (word * 6553601) >> 16 & 0x0000FFFF0000FFFFULL
    number[0] = (word * 42949672960001ULL) >> 32
    return count


cdef inline const char* more_digits(const char* p, uint64_t* digits, bint* fits) noexcept nogil:
    """Append up to eight digits to `digits`."""
    cdef uint64_t number
    cdef int count = eight_digits(p, &number)
    fits[0] &= digits[0] < TENS[19 - count]
    digits[0] = digits[0] * TENS[count] + number
    return p + count


cdef inline bint scale(uint64_t digits, int exponent, double* value) noexcept nogil:
    """digits 10^exponent, unless it lies too near a tie for 64 bits to tell how it rounds.

    The exact product is in [low, low + 2), and rounding is monotonic: where both ends round to one
    double, so does the product. This is the first step of Eisel and Lemire's method.
    """
    cdef int zeros = leading_zeros(digits)
    cdef int64_t low = high_half(digits << zeros, TOP_BITS[REACH + exponent]) >> 2
    cdef uint64_t bits = <uint64_t>(1023 + 66 + SHIFTS[REACH + exponent] - zeros) << 52
    cdef double power
    memcpy(&power, &bits, 8)
    value[0] = <double>low * power
    return <double>low == <double>(low + 2)


cdef inline const char* read_number(const char* start, double* value) noexcept nogil:
    """Read a token that is a finite number. Return its end, or NULL."""
    cdef const char* first = start + (start[0] == c"-") + (start[0] == c"+")
    cdef const char* p = first
    cdef const char* point
    cdef uint64_t digits = 0, written
    cdef int count, exponent = 0
    cdef bint fits = is_digit(p[0])
    while is_digit(p[0]) and p - first < 18:
        digits = 10 * digits + (p[0] - c"0")
        p += 1
    if p[0] == c".":
        point = p + 1
        p = more_digits(point, &digits, &fits)
        if p - point == 8:
            p = more_digits(more_digits(p, &digits, &fits), &digits, &fits)
        exponent = point - p
    if p[0] | 32 == c"e":
        point = p + 1 + (p[1] == c"-") + (p[1] == c"+")
        count = eight_digits(point, &written)
        exponent += -<int>written if p[1] == c"-" else <int>written
        fits &= count > 0 and -REACH <= exponent <= REACH
        p = point + count
    if not (fits and ends_token(p[0])):
        return read_any_number(start, value)
    if digits == 0:
        value[0] = 0.0
    elif not scale(digits, exponent, value):
        return read_any_number(start, value)
    value[0] *= 1 - 2 * (start[0] == c"-")
    return p


cdef const char* read_any_number(const char* start, double* value) noexcept nogil:
    cdef const char* end = start
    while not ends_token(end[0]):
        end += 1
    return read_span(start, end, value)


cdef const char* read_span(const char* start, const char* end, double* value) noexcept nogil:
    """Read text that is all one finite number. Return its end, or NULL."""
    cdef char* stop
    cdef double number = NAN
    start += start[0] == c"+" and start[1] != c"-"
    if start >= end or from_chars(start, end, number).ptr != end:
        return NULL
    if number != number and is_digit((end - 1)[0]):
        # from_chars does not say whether a number was too large, or so small that it is zero.
        with gil:
            number = PyOS_string_to_double(start, &stop, NULL)
    value[0] = number
    return end if isfinite(number) else NULL
