"""What this build was made from, and what the processor can run."""

include "fingerprint.pxi"

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define fastlr_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #else
    #define fastlr_has_avx2() 0
    #endif
    """
    bint fastlr_has_avx2()

HAS_AVX2 = fastlr_has_avx2()
