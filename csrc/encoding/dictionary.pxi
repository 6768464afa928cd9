# From keys to matrix columns: a hash table with linear probing, or a hash alone.

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_rwlock_t:
        pass
    int pthread_rwlock_init(pthread_rwlock_t*, void*)
    int pthread_rwlock_destroy(pthread_rwlock_t*)
    int pthread_rwlock_rdlock(pthread_rwlock_t*)
    int pthread_rwlock_wrlock(pthread_rwlock_t*)
    int pthread_rwlock_unlock(pthread_rwlock_t*)

cdef enum:
    # Keys are looked up this many at a time, so that their cache misses overlap.
    BATCH = 128
    # A key up to this long lies whole in its slot.
    SHORT_KEY = 11
    # A table with more bits than this does not fit in a core's own cache.
    CACHED_BITS = 15

# Saved models depend on these, which are digits of pi. Tables use secret ones, so that no text
# can be made to collide in them; nothing that they give out depends on which.
cdef uint64_t[3] FIXED_SEEDS = [0x243F6A8885A308D3ULL, 0x13198A2E03707344ULL, 0xA4093822299F31D1ULL]
cdef uint64_t[3] SECRET_SEEDS
memcpy(SECRET_SEEDS, <const char*>(_secret := os.urandom(24)), 24)

# LOW_BYTES[n] keeps the first n bytes of a word.
cdef uint64_t[9] LOW_BYTES = [
    0, 0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFFULL, 0xFFFFFFFFFFULL, 0xFFFFFFFFFFFFULL,
    0xFFFFFFFFFFFFFFULL, 0xFFFFFFFFFFFFFFFFULL,
]


cdef struct Batch:
    Py_ssize_t count
    Py_ssize_t offset[BATCH]  # In some padded buffer.
    Py_ssize_t size[BATCH]
    int32_t column[BATCH]


# A short key is its first 8 bytes in `head`, and the next 3 and its size + 1 in `tail`. A long one
# is 32 bits of its hash and its offset in `head`, and minus its size in `tail`. 0 there is empty.
cdef struct Slot:
    uint64_t head
    int32_t tail
    int32_t column


cdef inline uint64_t hash_words(uint64_t a, uint64_t b, const uint64_t* seeds) noexcept nogil:
    return mix(mix(a ^ seeds[0], b ^ seeds[1]), seeds[2] | 1)


cdef inline uint64_t hash_key(
    const uint8_t* key, Py_ssize_t size, const uint64_t* seeds, Slot* slot
) noexcept nogil:
    """The key's hash, by folded multiplication as in wyhash. `slot` is made to stand for it."""
    cdef Py_ssize_t k = 0
    cdef uint64_t state = size
    if size <= SHORT_KEY:
        k = min(size, 8)
        slot.head = load(key) & LOW_BYTES[k]
        slot.tail = (load(key + 8) & LOW_BYTES[size - k]) | (size + 1) << 24
        return hash_words(slot.head, slot.tail, seeds)
    while k + 16 < size:
        state = mix(load(key + k) ^ seeds[0], load(key + k + 8) ^ seeds[1] ^ state)
        k += 16
    state = hash_words(
        load(key + max(size - 16, 0)), load(key + size - 8) ^ mix(state, seeds[2]), seeds
    )
    slot.head, slot.tail = state >> 32 << 32, -min(size, <Py_ssize_t>INT32_MAX)
    return state


cdef void hash_batch(const uint8_t* data, Batch* batch, int bits, int32_t start) noexcept nogil:
    cdef Slot unused
    cdef Py_ssize_t k
    for k in range(batch.count):
        batch.column[k] = start + <int32_t>(
            hash_key(data + batch.offset[k], batch.size[k], FIXED_SEEDS, &unused) >> (64 - bits)
        )


@cython.final
cdef class Dictionary:
    """Keys in their order of arrival, each with a column. Keys are only ever added.

    One that is `shared` may be added to by one thread while others read it.
    """

    cdef Buffer table, data, bounds, columns
    cdef Py_ssize_t count
    cdef int bits
    cdef bint shared
    cdef pthread_rwlock_t lock

    def __cinit__(self, bint shared=False, Py_ssize_t expected=0):
        pthread_rwlock_init(&self.lock, NULL)
        self.shared = shared
        append_integer(&self.bounds, 0)
        if not self.make_room(expected):
            out_of_memory()

    def __dealloc__(self):
        pthread_rwlock_destroy(&self.lock)
        free(self.table.data)
        free(self.data.data)
        free(self.bounds.data)
        free(self.columns.data)

    def contents(self, bint last_use=False):
        """Copies of the padded keys, their bounds and their columns.

        On its `last_use`, the table is freed first, so that the copies do not add to it.
        """
        if last_use and not self.shared:
            free(self.table.data)
            self.table = Buffer(NULL, 0, 0)
        # No Python runs under the lock. Keys that are added between the two holds are left out.
        pthread_rwlock_rdlock(&self.lock)
        cdef Py_ssize_t count = self.count, size = self.data.size
        pthread_rwlock_unlock(&self.lock)
        cdef cnp.ndarray data = np.zeros(size + PADDING, np.uint8)
        cdef cnp.ndarray bounds = np.empty(count + 1, np.int64), columns = np.empty(count, np.int32)
        with nogil:
            pthread_rwlock_rdlock(&self.lock)
            memcpy(cnp.PyArray_DATA(bounds), self.bounds.data, 8 * (count + 1))
            if count:
                memcpy(cnp.PyArray_DATA(data), self.data.data, size)
                memcpy(cnp.PyArray_DATA(columns), self.columns.data, 4 * count)
            pthread_rwlock_unlock(&self.lock)
        return data, bounds, columns

    def find(self, vocabulary, cnp.ndarray columns, Layout growing=None, bint given=False):
        """Fill in each key's column. Rows that have one already are passed over.

        A new key gets -1; or the next column of `growing`; or, if `given`, the one in `columns`.
        """
        cdef Keys keys = read_keys(vocabulary)
        cdef int32_t* found = <int32_t*>address(columns, cnp.NPY_INT32, keys.count)
        cdef int64_t* width = NULL if growing is None else &growing.width
        cdef Py_ssize_t j, k, work = 0
        cdef Py_ssize_t[BATCH] places
        cdef Batch batch
        batch.count = 0
        with nogil:
            for k in range(keys.count):
                j = batch.count
                places[j], batch.offset[j], batch.column[j] = k, keys.bounds[k], found[k]
                batch.size[j] = keys.bounds[k + 1] - keys.bounds[k]
                batch.count += given or found[k] < 0
                if batch.count == BATCH or k == keys.count - 1:
                    self.resolve(keys.data, &batch, given or width != NULL, width)
                    for j in range(batch.count):
                        found[places[j]] = batch.column[j]
                    batch.count = 0
                    spend(&work, BATCH)

    cdef int resolve(
        self, const uint8_t* data, Batch* batch, bint adding, int64_t* width
    ) except -1 nogil:
        """Set the batch's columns. A new key gets -1, unless `adding`.

        Then it gets the column `width`, which is raised; or with no `width`, the one that it has.
        """
        if self.shared and adding:
            pthread_rwlock_wrlock(&self.lock)
        elif self.shared:
            pthread_rwlock_rdlock(&self.lock)
        cdef bint done = self.probe(data, batch, adding, width)
        if self.shared:
            pthread_rwlock_unlock(&self.lock)
        if not done:
            with gil:
                raise MemoryError(
                    "a column's levels or terms need more memory than there is, or pass their "
                    "limit of 2 GiB; use hash_bits"
                )
        return 0

    cdef inline bint probe(
        self, const uint8_t* data, Batch* batch, bint adding, int64_t* width
    ) noexcept nogil:
        if self.table.data == NULL or (adding and not self.make_room(batch.count)):
            return False
        cdef Slot[BATCH] sought
        cdef size_t[BATCH] homes
        cdef Slot* slots = <Slot*>self.table.data
        cdef Slot* slot
        cdef size_t place, mask = (<size_t>1 << self.bits) - 1
        cdef int shift = 64 - self.bits, tails = 0
        cdef Py_ssize_t k, count = batch.count
        for k in range(count):
            place = hash_key(data + batch.offset[k], batch.size[k], SECRET_SEEDS, &sought[k])
            homes[k] = place = place >> shift
            prefetch(slots + place)
            tails |= sought[k].tail
        if tails < 0 and self.bits > CACHED_BITS and self.count:
            for k in range(count):
                prefetch(self.key_of(slots + homes[k]))
        for k in range(count):
            place = homes[k]
            while True:
                slot = slots + place
                if slot.tail == sought[k].tail and (
                    slot.head == sought[k].head
                    if slot.tail > 0
                    else slot.head >> 32 == sought[k].head >> 32
                    and not memcmp(self.key_of(slot), data + batch.offset[k], -slot.tail)
                ):
                    batch.column[k] = slot.column
                    break
                if slot.tail == 0:
                    if not adding:
                        batch.column[k] = -1
                    elif not self.add(slot, &sought[k], data, batch, k, width):
                        return False
                    break
                place = (place + 1) & mask
        return True

    cdef inline const uint8_t* key_of(self, const Slot* slot) noexcept nogil:
        """A long key's bytes."""
        return self.data.data + (<uint32_t>slot.head & <uint32_t>(slot.tail >> 31))

    cdef inline bint add(
        self, Slot* slot, Slot* key, const uint8_t* data, Batch* batch, Py_ssize_t k, int64_t* width
    ) noexcept nogil:
        if (
            self.data.size + batch.size[k] > INT32_MAX
            or (width != NULL and width[0] == INT32_MAX)
            or not has_room(&self.data, batch.size[k])
        ):
            return False
        if width != NULL:
            batch.column[k] = width[0]
            width[0] += 1
        copy_key(self.data.data + self.data.size, data + batch.offset[k], batch.size[k])
        slot.head = key.head | (self.data.size if key.tail < 0 else 0)
        slot.tail, slot.column = key.tail, batch.column[k]
        (<int32_t*>self.columns.data)[self.count] = slot.column
        self.count += 1
        self.data.size += batch.size[k]
        (<int64_t*>self.bounds.data)[self.count] = self.data.size
        self.columns.size += 4
        self.bounds.size += 8
        return True

    cdef bint make_room(self, Py_ssize_t extra) noexcept nogil:
        """Keep the table at most half full with `extra` more keys; or if it is large, 5/8."""
        if not (has_room(&self.columns, 4 * extra) and has_room(&self.bounds, 8 * extra)):
            return False
        cdef int bits = max(self.bits, 4)
        while self.count + extra > <Py_ssize_t>(4 if bits <= CACHED_BITS else 5) << (bits - 3):
            bits += 1
        if bits == self.bits:
            return True
        cdef Buffer table = Buffer(NULL, 0, 0)
        if bits > 32 or not has_room(&table, sizeof(Slot) << bits):
            return False
        table.size = sizeof(Slot) << bits
        memset(table.data, 0, table.size)
        cdef Slot* old = <Slot*>self.table.data
        cdef Slot* slots = <Slot*>table.data
        cdef size_t k, place
        # A slot's home is the top of its hash, so both tables are walked in order.
        for k in range(self.table.size // sizeof(Slot)):
            if old[k].tail:
                place = old[k].head
                if old[k].tail > 0:
                    place = hash_words(old[k].head, old[k].tail, SECRET_SEEDS)
                place >>= 64 - bits
                while slots[place].tail:
                    place = (place + 1) & ((<size_t>1 << bits) - 1)
                slots[place] = old[k]
        free(self.table.data)
        self.table, self.bits = table, bits
        return True


cdef inline void copy_key(uint8_t* target, const uint8_t* key, Py_ssize_t size) noexcept nogil:
    """Both must be padded."""
    if size <= PADDING:
        memcpy(target, key, PADDING)
    else:
        memcpy(target, key, size)
