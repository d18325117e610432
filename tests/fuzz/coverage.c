/* Lets libFuzzer see which branches of a kernel an input takes, when gcc has built the kernel.
 *
 * gcc can only call a function at each block, and libFuzzer only reads tables of counters. So each
 * step from one block to the next is hashed to a counter. Every kernel links its own copy.
 */
#include <stdint.h>

#define COUNTERS (1 << 14)
#define HIDDEN __attribute__((visibility("hidden")))

void __sanitizer_cov_8bit_counters_init(uint8_t *start, uint8_t *stop);
void __sanitizer_cov_pcs_init(const uintptr_t *start, const uintptr_t *stop);

static uint8_t counters[COUNTERS];
static uintptr_t places[2 * COUNTERS]; /* libFuzzer wants an address and flags for each counter. */
static uintptr_t previous;

HIDDEN void __sanitizer_cov_trace_pc(void) {
    /* Relative to this library, so that a seeded run repeats wherever it is loaded. */
    uintptr_t block = (uintptr_t)__builtin_return_address(0) - (uintptr_t)counters;
    block = block * 0x9E3779B97F4A7C15u >> 50;
    counters[block ^ previous]++;
    previous = block >> 1;
}

__attribute__((constructor)) static void announce(void) {
    __sanitizer_cov_8bit_counters_init(counters, counters + COUNTERS);
    __sanitizer_cov_pcs_init(places, places + 2 * COUNTERS);
}
