# The terms of one text, as scikit-learn's analyzers find them.
#
# The text is first folded into the scan's buffer: as UTF-8, in lower case, and with a space for
# each character that separates words. Every term is then a run of that buffer.

cdef extern from "Python.h" nogil:
    # These only read constant tables. They are what `str.lower`, `str.split` and `re` go by.
    uint32_t to_lower "Py_UNICODE_TOLOWER"(uint32_t point)
    bint is_alphanumeric "Py_UNICODE_ISALNUM"(uint32_t point)
    bint is_space "Py_UNICODE_ISSPACE"(uint32_t point)

cdef enum:
    RECENT = 16  # As many as the longest n-gram has parts.
    FOLD_SLICE = 1 << 14
    SPACE = 0x20
    # A character's traits are its lower case, and these flags.
    LOWER_CASE = (1 << 21) - 1
    IS_SPACE = 1 << 21
    ENDS_WORD = 1 << 22
    LOWER_ENDS_WORD = 1 << 23
    IS_IRREGULAR = 1 << 24  # The dotted I lowers to two characters, and sigma by its neighbours.
    TABULATED = 0x10000

cdef uint32_t[TABULATED] TRAITS

cdef extern from *:
    const uint64_t EACH_BYTE "0x0101010101010101ULL"
    const uint64_t HIGH_BITS "0x8080808080808080ULL"


# The offsets at which the last RECENT words or characters begin.
cdef struct Window:
    Py_ssize_t begins[RECENT]
    Py_ssize_t count
    Py_ssize_t end  # Of the words that have been joined by single spaces.


cdef uint32_t traits_of(uint32_t point) noexcept nogil:
    cdef uint32_t lower = to_lower(point)
    return (
        lower
        | IS_SPACE * is_space(point)
        | ENDS_WORD * (not (is_alphanumeric(point) or point == b"_"))
        | LOWER_ENDS_WORD * (not (is_alphanumeric(lower) or lower == b"_"))
        | IS_IRREGULAR * (point == 0x130 or point == 0x3A3)
    )


cdef void tabulate_traits() noexcept:
    """Once, under the GIL, when the first text field is made. It takes a millisecond."""
    cdef int point
    if not TRAITS[0]:
        for point in range(TABULATED):
            TRAITS[point] = traits_of(point)


cdef int tokenise(Scan scan, Cells cells, Py_ssize_t k) except -1 nogil:
    cdef Span* span = <Span*>cells.spans.data + k
    if not fold(scan, cells.key(k), span.size, span.form & 7, scan.field.lowercase):
        fold_by_python(scan, cells.key(k), span.size, span.form & 7)
    if scan.field.analyzer == CHAR:
        return emit_characters(scan, 1, squeeze_spaces(scan))
    return split_words(scan)


cdef inline uint64_t bytes_between(uint64_t word, uint8_t low, uint8_t high) noexcept nogil:
    """The high bit of each ASCII byte that is from `low` to `high`."""
    return (word + (0x80 - low) * EACH_BYTE) & ~(word + (0x7F - high) * EACH_BYTE) & HIGH_BITS


cdef inline uint64_t fold_ascii(uint64_t word, Analyzer analyzer, bint lowercase) noexcept nogil:
    """Eight characters at once."""
    cdef uint64_t kept = HIGH_BITS
    if analyzer == WORD:
        kept = (
            bytes_between(word | SPACE * EACH_BYTE, b"a", b"z")
            | bytes_between(word, b"0", b"9")
            | bytes_between(word, b"_", b"_")
        )
    elif analyzer == CHAR_WB:
        kept ^= bytes_between(word, 0x09, 0x0D) | bytes_between(word, 0x1C, SPACE)
    if lowercase:
        word |= bytes_between(word, b"A", b"Z") >> 2
    kept = (kept >> 7) * 0xFF
    return word & kept | SPACE * EACH_BYTE & ~kept


cdef inline int utf8_size(uint8_t first) noexcept nogil:
    return 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)


cdef inline uint32_t next_utf8(const uint8_t* data, Py_ssize_t* k, Py_ssize_t size) noexcept nogil:
    """Read a code point, and advance `k`. Bytes that are not UTF-8 give some code point."""
    cdef uint32_t point = data[k[0]]
    cdef int j, length = min(utf8_size(point), size - k[0])
    if point >= 0x80:
        point &= 0x7F >> length
        for j in range(1, length):
            point = point << 6 | data[k[0] + j] & 0x3F
    k[0] += length
    return min(point, 0x10FFFFU)


cdef int fold(
    Scan scan, const uint8_t* data, Py_ssize_t size, int form, bint lowercase
) except -1 nogil:
    """Put the folded text in `scan.text` between two spaces; or return False if only Python can."""
    cdef Analyzer analyzer = scan.field.analyzer
    cdef Py_ssize_t stop, k = 0
    cdef uint32_t point, traits, separating = IS_SPACE if analyzer == CHAR_WB else 0
    if analyzer == WORD:
        separating = LOWER_ENDS_WORD if lowercase else ENDS_WORD
    cdef uint8_t* end
    cdef uint64_t word
    scan.text.size = 0
    extend(&scan.text, 1)[0] = SPACE
    while k < size:
        stop = min(size, k + FOLD_SLICE)
        spend(&scan.work, (stop - k) // 4)
        end = reserve(&scan.text, 4 * (stop - k))
        while k < stop:
            if form <= 1 and k + 8 <= stop and not load(data + k) & HIGH_BITS:
                store(end, fold_ascii(load(data + k), analyzer, lowercase))
                end, k = end + 8, k + 8
                continue
            if form <= 1 and 8 <= stop < k + 8 and not load(data + stop - 8) & HIGH_BITS:
                word = load(data + stop - 8) >> 8 * (k + 8 - stop)
                store(end, fold_ascii(word, analyzer, lowercase))
                end, k = end + stop - k, stop
                continue
            if form == UTF8:
                point = next_utf8(data, &k, size)
            else:
                point, k = unit_at(data, form, k), k + 1
            traits = TRAITS[point] if point < TABULATED else traits_of(point)
            if lowercase:
                if traits & IS_IRREGULAR:
                    return False
                point = traits & LOWER_CASE
            end = put_utf8(end, SPACE if traits & separating else point)
        scan.text.size = end - scan.text.data
    # Words are split 64 bytes at a time.
    memset(reserve(&scan.text, 65), SPACE, 65)
    scan.text.size += 1
    return True


cdef int fold_by_python(
    Scan scan, const uint8_t* data, Py_ssize_t size, int form
) except -1 with gil:
    if form == UTF8:
        text = decoded(data, size).lower()
    else:
        text = PyUnicode_FromKindAndData(form, data, size).lower()
    data, size, form = <uint8_t*>PyUnicode_DATA(text), len(text), PyUnicode_KIND(text)
    with nogil:
        return fold(scan, data, size, form, False)


cdef Py_ssize_t squeeze_spaces(Scan scan) except -1 nogil:
    """Make one space of each run of two or more white characters, and return the text's end."""
    cdef uint8_t* text = scan.text.data
    cdef Py_ssize_t k = 1, end = 1, run = 0, size = scan.text.size - 1
    cdef uint32_t point
    while k < size:
        spend(&scan.work, k % 8 == 0)
        point = next_utf8(text, &k, size)
        if not is_space(point):
            run = 0
        elif run:
            end, point = run, SPACE
        else:
            run = end
        end = put_utf8(text + end, point) - text
    return end


cdef inline int emit_ngrams(
    Scan scan, Window* window, Py_ssize_t begin, Py_ssize_t end
) except -1 nogil:
    """Add a word or a character to the window, and emit the n-grams that end with it."""
    cdef Py_ssize_t n
    window.begins[window.count & (RECENT - 1)] = begin
    window.count += 1
    for n in range(scan.field.shortest, min(scan.field.longest, window.count) + 1):
        begin = window.begins[(window.count - n) & (RECENT - 1)]
        scan.emit(begin, end - begin)
    return 0


cdef int emit_characters(Scan scan, Py_ssize_t begin, Py_ssize_t end) except -1 nogil:
    cdef Window window
    cdef Py_ssize_t size, k = begin
    window.count = 0
    while k < end:
        size = utf8_size(scan.text.data[k])
        emit_ngrams(scan, &window, k, k + size)
        k += size
    if scan.field.analyzer == CHAR_WB and window.count < scan.field.shortest:
        scan.emit(begin, end - begin)
    return 0


cdef int split_words(Scan scan) except -1 nogil:
    """Find where spaces begin and end from a mask of 64 bytes, with no branch on each byte."""
    cdef Py_ssize_t[2 * BATCH] edges
    cdef Py_ssize_t k, block = 0, count = 0
    cdef uint64_t word, filled, changes, last = 0
    cdef Window window
    window.count = window.end = 0
    while block < scan.text.size:
        filled = 0
        for k in range(8):
            word = load(scan.text.data + block + 8 * k) ^ SPACE * EACH_BYTE
            word = ((word & ~HIGH_BITS) + ~HIGH_BITS | word) & HIGH_BITS
            filled = filled >> 8 | word * 0x0002040810204081ULL >> 56 << 56
        changes, last = filled ^ (filled << 1 | last), filled >> 63
        while changes:
            edges[count] = block + trailing_zeros(changes)
            count += 1
            changes &= changes - 1
        block += 64
        spend(&scan.work, 4)
        if count > 2 * BATCH - 64 or (count and block >= scan.text.size):
            emit_words(scan, &window, edges, count // 2)
            edges[0], count = edges[count - 1], count % 2
    return 0


cdef int emit_words(
    Scan scan, Window* window, const Py_ssize_t* edges, Py_ssize_t count
) except -1 nogil:
    cdef uint8_t* text = scan.text.data
    cdef Py_ssize_t k, begin, end, step, kept = 0
    if scan.field.analyzer == CHAR_WB:
        for k in range(count):
            emit_characters(scan, edges[2 * k] - 1, edges[2 * k + 1] + 1)
        return 0
    cdef bint stopping = scan.field.stop_words is not None
    cdef bint are_terms = scan.field.longest == 1 and not stopping
    cdef Batch spare
    cdef Batch* words = &scan.batch if are_terms else &spare
    cdef uint8_t[BATCH] is_word  # A single character is not.
    for k in range(count):
        is_word[k] = edges[2 * k + 1] - edges[2 * k] > utf8_size(text[edges[2 * k]])
    for k in range(count):
        begin, end, step = edges[2 * k], edges[2 * k + 1], is_word[k]
        words.offset[kept], words.size[kept] = begin, end - begin
        kept += step
    words.count = kept
    if are_terms:
        return scan.flush(False)
    if stopping:
        scan.field.stop_words.resolve(text, words, False, NULL)
    for k in range(kept):
        if stopping and words.column[k] >= 0:
            continue
        text[window.end] = SPACE
        memmove(text + window.end + 1, text + words.offset[k], words.size[k])
        window.end += 1 + words.size[k]
        emit_ngrams(scan, window, window.end - words.size[k], window.end)
    return 0
