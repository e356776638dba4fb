"""What the CPU that kernels are compiled for is good at."""

from dalilite._jit.numba_internals import cpu_features

_FEATURES = cpu_features()

IS_WIDE = "+avx512f" in _FEATURES
"""Whether there is AVX-512: 32 registers of 64 bytes, with masks that cost nothing."""

HAS_WIDE_WORDS = "+avx512bw" in _FEATURES
"""Whether those registers also work on 8-bit and 16-bit integers."""

PERMUTES_BYTES = "+avx512vbmi" in _FEATURES
"""Whether one instruction picks any 64 bytes from two of those registers."""

LANES = 16 if IS_WIDE else 8
"""How many float32 values a kernel should work on at once."""

VECTOR_REGISTER = "v" if IS_WIDE else "x" if "+avx2" in _FEATURES else ""
"""On x86, how inline assembly asks for a register that holds `LANES` floats, if there is one."""

CONVERTS_HALVES = "+f16c" in _FEATURES or "+fp-armv8" in _FEATURES
"""Whether there are instructions that convert between float16 and float32."""

HAS_CRC32C = "+crc32" in _FEATURES and "+64bit" in _FEATURES
"""Whether there is x86's instruction for the CRC-32C checksum."""

_IS_AMD_BEFORE_ZEN_3 = "+sse4a" in _FEATURES and "+vaes" not in _FEATURES

DEPOSITS_BITS = "+bmi2" in _FEATURES and not _IS_AMD_BEFORE_ZEN_3
"""Whether there is x86's PDEP, other than as microcode that takes hundreds of cycles."""
