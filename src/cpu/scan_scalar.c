/* The reference for scan, select and look-up: one element at a time. */
#include "cpu/scan.h"
#include "numeric/order.h"

/* Without vectors, the reference does whole jobs. */
const scan_kernels gpucore_scan_kernels_scalar = {0};
const select_kernels gpucore_select_kernels_scalar = {0};

typedef struct running_total {
    int64_t sum[EXACT_MAX_SUM_WORDS];
    uint64_t merit;
    size_t terms;
} running_total;

static void include(running_total *total, const gpucore_scan_job *job, uint64_t bits)
{
    const gpucore_type type = job->x.type;
    if (job->op != GPUCORE_SUM) {
        const uint64_t merit = element_merit(type, bits, job->op == GPUCORE_MAX);
        total->merit = merit > total->merit ? merit : total->merit;
        return;
    }
    exact_add(total->sum, exact_sum_format(type), unrounded_from_element(type, bits));
    if (++total->terms % EXACT_TERMS_BETWEEN_CARRIES == 0)
        exact_carry(total->sum, exact_sum_format(type));
}

static uint64_t result_of(const running_total *total, const gpucore_scan_job *job, bool *overflow)
{
    if (job->op != GPUCORE_SUM)
        return element_from_merit(job->x.type, total->merit, job->op == GPUCORE_MAX);
    return round_to_element(job->out.type, exact_value(total->sum, exact_sum_format(job->x.type)), overflow);
}

void gpucore_scan_reference(const gpucore_scan_job *job, gpucore_faults *faults)
{
    running_total total = {0};
    if (job->carried)
        memcpy(&total, job->carried, sizeof total);
    bool overflow = false;
    for (size_t row = 0; row < job->x.rows; row++) {
        if (!job->joined)
            total = (running_total){0};
        for (size_t col = 0; col < job->x.cols; col++) {
            const uint64_t bits = element_load(job->x.type, view_at(&job->x, row, col));
            if (!job->exclusive)
                include(&total, job, bits);
            element_store(job->out.type, view_at(&job->out, row, col), result_of(&total, job, &overflow));
            if (job->exclusive)
                include(&total, job, bits);
        }
    }
    if (job->carry)
        memcpy(job->carry, &total, sizeof total);
    if (overflow)
        fault_raise(faults, FAULT_OVERFLOW);
}

void gpucore_select_reference(const gpucore_select_job *job, gpucore_faults *faults)
{
    size_t kept = job->carried ? *job->carried : 0;
    for (size_t row = 0; row < job->mask.rows && job->mask.cols != 0; row++) {
        for (size_t col = 0; col < job->mask.cols; col++) {
            if (!*view_at(&job->mask, row, col))
                continue;
            if (kept < job->out.cols)
                memcpy(view_at(&job->out, 0, kept), view_at(&job->x, row, col), type_size(job->x.type));
            kept++;
        }
    }
    select_report(job, kept, faults);
}

void gpucore_lookup_reference(const gpucore_lookup_job *job, gpucore_faults *faults)
{
    for (size_t row = 0; row < job->out.rows; row++) {
        for (size_t col = 0; col < job->out.cols; col++) {
            const uint64_t index = element_load(job->indices.type, view_at(&job->indices, row, col));
            uint64_t bits = 0;
            if (index < job->table.cols)
                bits = element_load(job->table.type, view_at(&job->table, 0, index));
            else
                fault_raise(faults, FAULT_INDEX);
            element_store(job->out.type, view_at(&job->out, row, col), bits);
        }
    }
}
