/* Hands a look-up to a backend: the table whole, the indices and results in pieces if need be. */
#include "core/jobs/lookup.h"
#include "core/scan.h"
#include "core/slabs.h"
#include "numeric/convert.h"

enum { OUT, INDICES, TABLE, OPERANDS };
enum { CPU_GB_PER_SECOND = 8 };

static gpucore_status lookup_slab(const void *table, gpucore_lane *lane, const gpucore_slab *slab)
{
    const gpucore_lookup_job job = {slab->views[OUT], slab->views[INDICES], *(const gpucore_view *)table};
    return view_is_empty(&job.out) ? GPUCORE_OK : lane->backend->lookup(lane, &job);
}

static gpucore_status lookup_piece(const void *table, const gpucore_piece *piece)
{
    const gpucore_slab slab = {.views = {piece->operands[OUT].view, piece->operands[INDICES].view}};
    return lookup_slab(table, piece->lane, &slab);
}

static gpucore_status look_up(gpucore_call *call, gpucore_operand *operands, const void *unused)
{
    (void)unused;
    /* Ordered, because the table is in reach of this lane alone. */
    const gpucore_sweep sweep = {.operands = operands,
                                 .count = TABLE,
                                 .ordered = true,
                                 .step = lookup_piece,
                                 .context = &operands[TABLE].view};
    const gpucore_status status = gpucore_call_borrow(call, &operands[TABLE]);
    if (status)
        return status;
    /* A GPU turns transposed indices as it goes. */
    return call->station ? gpucore_call_sweep(call, &sweep)
                         : gpucore_call_slabs(call, operands, 0, lookup_slab, &operands[TABLE].view);
}

gpucore_status gpucore_core_lookup(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *table,
                                   const gpucore_view *indices)
{
    gpucore_operand operands[OPERANDS] = {[OUT] = {.view = *out, .access = ACCESS_WRITE},
                                          [INDICES] = {.view = *indices, .access = ACCESS_READ},
                                          [TABLE] = {.view = *table, .access = ACCESS_READ}};
    gpucore_view *to = &operands[OUT].view;
    gpucore_view *from = &operands[INDICES].view;
    if (view_is_column_major(to)) {
        *to = view_transposed(*to);
        *from = view_transposed(*from);
    }
    if (view_can_flatten(to) && view_can_flatten(from)) {
        *to = view_flattened(*to);
        *from = view_flattened(*from);
    }
    if (table->cols > integer_largest(indices->type))
        operands[TABLE].view.cols = integer_largest(indices->type) + 1;
    return gpucore_call_run(queue, operands, OPERANDS, CPU_GB_PER_SECOND, look_up, NULL);
}
