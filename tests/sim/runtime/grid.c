/* Runs a grid. Blocks start in the order of their indices, and a few at a time take turns, so that they
 * overtake one another and finish in any order. */
#include "internal.h"

#include <stdlib.h>

typedef unsigned char chunk __attribute__((vector_size(16), aligned(1)));

unsigned simulator_random(unsigned limit)
{
    static uint32_t state;
    state = state * 1664525 + 1013904223;
    return (state >> 16) * limit >> 16;
}

/* Copies, or poisons if `from` is NULL. AddressSanitizer would stop memcpy at a red zone. */
static void overwrite(char *to, const char *from, size_t bytes)
{
    size_t i = 0;
    for (; i + sizeof(chunk) <= bytes; i += sizeof(chunk))
        *(volatile chunk *)(to + i) = from != NULL ? *(const chunk *)(from + i) : (chunk){0} + POISON;
    for (; i < bytes; i++)
        *(volatile char *)(to + i) = from != NULL ? from[i] : (char)POISON;
}

static simulator_index index_of(size_t number)
{
    const simulator_index size = simulator_here.grid_size;
    return (simulator_index){(unsigned)(number % size.x), (unsigned)(number / size.x % size.y),
                             (unsigned)(number / size.x / size.y)};
}

void simulator_run_grid(const simulator_kernel *kernel, const void *arguments, size_t dynamic_shared_bytes)
{
    const simulator_index size = simulator_here.grid_size;
    const size_t blocks = (size_t)size.x * size.y * size.z;
    const unsigned wanted = (unsigned)simulator_settings()->resident_blocks;
    if (wanted < 1 || wanted > MAX_RESIDENT_BLOCKS)
        simulator_fault("%u blocks cannot be resident", wanted);
    const unsigned slots = blocks < wanted ? (unsigned)blocks : wanted;

    /* The __shared__ variables hold the values of the block in slot `holder`; those of the others are here.
     */
    const size_t shared_bytes = (size_t)(kernel->shared_end - kernel->shared_begin);
    char *saved[MAX_RESIDENT_BLOCKS] = {0};
    bool occupied[MAX_RESIDENT_BLOCKS] = {0};
    unsigned holder = 0;

    for (size_t started = 0, finished = 0; finished < blocks;) {
        const unsigned slot = simulator_random(slots);
        if (!occupied[slot] && started == blocks)
            continue;
        if (slot != holder && occupied[holder]) {
            if (saved[holder] == NULL)
                saved[holder] = simulator_new(shared_bytes + 1);
            overwrite(saved[holder], kernel->shared_begin, shared_bytes);
        }
        if (!occupied[slot]) {
            simulator_here.block = index_of(started++);
            simulator_start_block(slot, kernel, arguments, dynamic_shared_bytes);
            overwrite(kernel->shared_begin, NULL, shared_bytes);
        } else if (slot != holder) {
            overwrite(kernel->shared_begin, saved[slot], shared_bytes);
        }
        holder = slot;
        occupied[slot] = !simulator_advance_block(slot);
        finished += !occupied[slot];
    }
    for (unsigned slot = 0; slot < slots; slot++)
        free(saved[slot]);
}
