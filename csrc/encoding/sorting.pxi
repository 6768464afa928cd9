# Radix sorts: of a vocabulary's keys, and of one row's entries.

cdef enum:
    # Below this many items, insertion is quicker than counting.
    FEW = 32
    # The keys of this many records fit in the nearest caches.
    NEAR = 1024


# `word` is 7 bytes of a key, big-endian, and then how many bytes were left, up to 8.
cdef struct Record:
    uint64_t word
    int64_t key


cdef inline uint64_t word_of(const Keys* keys, int64_t key, Py_ssize_t depth) noexcept nogil:
    cdef Py_ssize_t left = keys.bounds[key + 1] - keys.bounds[key] - depth
    cdef uint64_t word = load(keys.data + keys.bounds[key] + depth) & LOW_BYTES[min(left, 7)]
    return swap_bytes(word) | min(left, 8)


cdef inline bint precedes(const Keys* keys, Record a, Record b, Py_ssize_t depth) noexcept nogil:
    while a.word == b.word and <uint8_t>a.word == 8:
        depth += 7
        a.word, b.word = word_of(keys, a.key, depth), word_of(keys, b.key, depth)
    return a.word < b.word


cdef Py_ssize_t shared_bytes(
    const Keys* keys, const Record* records, Py_ssize_t count, Py_ssize_t depth
) noexcept nogil:
    """How many bytes from `depth` on may be skipped, as all keys share them: from 7 to 70."""
    cdef Py_ssize_t k, reach, shared = 70
    cdef uint64_t word
    for k in range(1, count):
        reach = 7
        while reach < shared:
            word = word_of(keys, records[k].key, depth + reach)
            if <uint8_t>word < 8 or word != word_of(keys, records[0].key, depth + reach):
                shared = reach
            reach += 7
        if shared == 7:
            break
    return shared


cdef int sort_records(
    const Keys* keys, Record* records, Record* spare, Py_ssize_t count, Py_ssize_t depth,
    bint fetched, Py_ssize_t* work,
) except -1 nogil:
    """Sort keys that share `depth` bytes, most significant byte first. Leaves in each `word`
    whether its key differs from the one before.

    The largest bucket is sorted by the loop, so the recursion is at most log2(count) deep.
    """
    cdef Py_ssize_t[257] ends
    cdef Py_ssize_t j, k, largest, most, total, shift
    cdef uint64_t differing
    cdef Record record
    while count > 1:
        spend(work, count // 4)
        if count <= NEAR and not fetched:
            fetched = True
            for k in range(count):
                prefetch(keys.bounds + records[k].key)
            for k in range(count):
                prefetch(keys.data + keys.bounds[records[k].key] + depth)
        differing = 0
        for k in range(1, count):
            differing |= records[k].word ^ records[0].word
        if differing == 0 and <uint8_t>records[0].word == 8:
            depth += shared_bytes(keys, records, count, depth)
            for k in range(count):
                records[k].word = word_of(keys, records[k].key, depth)
            continue
        if differing == 0 or count < FEW:
            break
        shift = max(0, 56 - leading_zeros(differing))
        memset(ends, 0, sizeof(ends))
        for k in range(count):
            ends[1 + <uint8_t>(records[k].word >> shift)] += 1
        largest = most = total = 0
        for j in range(256):
            if ends[j + 1] > most:
                largest, most = j, ends[j + 1]
            total += ends[j + 1]
            ends[j + 1] = total
        for k in range(count):
            j = <uint8_t>(records[k].word >> shift)
            spare[ends[j]] = records[k]
            ends[j] += 1
        memcpy(records, spare, count * sizeof(Record))
        for j in range(256):
            k = ends[j - 1] if j else 0
            if j != largest and ends[j] > k:
                sort_records(keys, records + k, spare, ends[j] - k, depth, fetched, work)
        k = ends[largest - 1] if largest else 0
        records, count = records + k, ends[largest] - k
    for k in range(1, count):
        record, j = records[k], k
        while j and precedes(keys, record, records[j - 1], depth):
            records[j] = records[j - 1]
            j -= 1
        records[j] = record
    for k in range(count - 1, 0, -1):
        records[k].word = precedes(keys, records[k - 1], records[k], depth)
    if count:
        records[0].word = 1
    return 0


def sort_keys(vocabulary, int64_t low=-1, int64_t high=-1):
    """Sort the keys that are from key number `low` up to, but not at, key number `high`.

    Returns a row for each: whether it differs from the one before, and its number.
    """
    cdef Keys keys = read_keys(vocabulary)
    if max(low, high) >= keys.count:
        raise IndexError("there is no such key")
    # Only the pages that are written take memory.
    cdef cnp.ndarray table = np.empty((keys.count + 1, 2), np.int64)
    cdef Record* records = <Record*>cnp.PyArray_DATA(table)
    cdef Record record
    cdef Record least = Record(word_of(&keys, low, 0) if low >= 0 else 0, low)
    cdef Record limit = Record(word_of(&keys, high, 0) if high >= 0 else ~<uint64_t>0, high)
    cdef Py_ssize_t k, count = 0, work = 0
    with nogil:
        for k in range(keys.count):
            records[count] = record = Record(word_of(&keys, k, 0), k)
            count += precedes(&keys, record, limit, 0) & (not precedes(&keys, record, least, 0))
    cdef cnp.ndarray spare = np.empty((count, 2), np.int64)
    cdef Record* spare_records = <Record*>cnp.PyArray_DATA(spare)
    with nogil:
        sort_records(&keys, records, spare_records, count, 0, False, &work)
    return table[:count]


def take_keys(vocabulary, cnp.ndarray numbers):
    """The padded data and the bounds of these keys."""
    cdef Keys keys = read_keys(vocabulary)
    cdef const int64_t* chosen = <int64_t*>address(numbers, cnp.NPY_INT64, 0)
    cdef Py_ssize_t k, count = len(numbers)
    if count and not 0 <= numbers.min() <= numbers.max() < keys.count:
        raise IndexError("there is no such key")
    cdef cnp.ndarray bounds = np.zeros(count + 1, np.int64)
    cdef int64_t* ends = <int64_t*>cnp.PyArray_DATA(bounds) + 1
    with nogil:
        for k in range(count):
            prefetch(keys.bounds + chosen[min(k + 32, count - 1)])
            ends[k] = ends[k - 1] + keys.bounds[chosen[k] + 1] - keys.bounds[chosen[k]]
    cdef cnp.ndarray data = np.empty(ends[count - 1] + PADDING, np.uint8)
    cdef uint8_t* target = <uint8_t*>cnp.PyArray_DATA(data)
    cdef const uint8_t* key
    with nogil:
        for k in range(count):
            prefetch(keys.bounds + chosen[min(k + 32, count - 1)])
            prefetch(keys.data + keys.bounds[chosen[min(k + 16, count - 1)]])
            key = keys.data + keys.bounds[chosen[k]]
            copy_key(target + ends[k - 1], key, ends[k] - ends[k - 1])
    memset(target + ends[count - 1], 0, PADDING)
    return data, bounds


# An entry of a row is its column in the upper 32 bits, and its count in the lower.
cdef inline uint64_t entry_of(int32_t column, uint32_t count) noexcept nogil:
    return <uint64_t><uint32_t>column << 32 | count


cdef Py_ssize_t merge_entries(uint64_t* entries, Py_ssize_t count, Buffer* spare) except -1 nogil:
    """Sort by column, least significant digit first, and add up repeats. Returns how many stay."""
    cdef Py_ssize_t[1 << 11] places
    cdef uint64_t* source = entries
    cdef uint64_t* target
    cdef uint64_t entry, previous, mask, differing = 0
    cdef Py_ssize_t j, k, total
    cdef int bits, digit, passes, shift
    if count < FEW:
        for k in range(1, count):
            entry, j = entries[k], k
            while j and entry < entries[j - 1]:
                entries[j] = entries[j - 1]
                j -= 1
            entries[j] = entry
    else:
        target = <uint64_t*>reserve(spare, 8 * count)
        for k in range(count):
            differing |= entries[k] ^ entries[0]
        # Digits have about as many values as there are entries.
        bits, digit = 64 - leading_zeros(differing >> 32 | 1), min(11, 65 - leading_zeros(count))
        passes = (bits + digit - 1) // digit
        digit = (bits + passes - 1) // passes
        mask, shift = (1 << digit) - 1, 32
        while shift < 32 + bits:
            memset(places, 0, sizeof(Py_ssize_t) << digit)
            for k in range(count):
                places[source[k] >> shift & mask] += 1
            total = 0
            for j in range(1 << digit):
                places[j], total = total, total + places[j]
            for k in range(count):
                j = source[k] >> shift & mask
                target[places[j]] = source[k]
                places[j] += 1
            source, target, shift = target, source, shift + digit
    j, previous = -1, ~<uint64_t>0
    for k in range(count):
        entry = source[k]
        mask = -<uint64_t>((entry ^ previous) >> 32 == 0)
        j += 1 + <Py_ssize_t>mask
        entries[j] = previous = entry + (<uint32_t>previous & mask)
    return j + 1
