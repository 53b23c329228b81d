/* Runs the library and its peers, and checks what they wrote. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/parts.h"

/* Outputs are filled with this before a contender runs. */
enum { UNWRITTEN = 0xa5 };
/* A peer is compared on the start of its output. */
enum { COMPARED_BYTES = 1 << 16 };

static unsigned char our_output[COMPARED_BYTES];
static gpucore_type our_output_type;

static size_t compared_bytes(gpucore_view out)
{
    return span_bytes(out) < COMPARED_BYTES ? span_bytes(out) : COMPARED_BYTES;
}

static void clear_outputs(const bench_call *call)
{
    fill_bytes(call->out, UNWRITTEN);
    fill_bytes(call->second_out, UNWRITTEN);
}

static gpucore_view readable(gpucore_view view)
{
    view.data = readable_bytes(view, span_bytes(view));
    return view;
}

static gpucore_view host_twin(gpucore_view out)
{
    if (out.data)
        out.data = row_allocate(BENCH_HOST, span_bytes(out));
    return out;
}

static bool same_bytes(gpucore_view out, gpucore_view twin)
{
    return !out.data || memcmp(readable(out).data, twin.data, span_bytes(out)) == 0;
}

static bool agrees_with_reference(bench_function *function, const bench_call *call)
{
    bench_call reference = *call;
    reference.queue = reference_queue();
    reference.x = readable(call->x);
    reference.y = readable(call->y);
    reference.z = readable(call->z);
    reference.out = host_twin(call->out);
    reference.second_out = host_twin(call->second_out);
    clear_outputs(&reference);
    return function(&reference) == 0 && same_bytes(call->out, reference.out) &&
           same_bytes(call->second_out, reference.second_out);
}

void bench_ours(bench_function *function, const bench_call *call, size_t bytes)
{
    bench_call ours = prepared(call);
    clear_outputs(&ours);
    double seconds = run_once(function, &ours) == 0 ? median_seconds(function, &ours) : NAN;
    bool is_checked = settings.check && ours.out.data && !isnan(seconds);
    bool is_right = !is_checked || agrees_with_reference(function, &ours);
    report_ours(is_right ? seconds : NAN, bytes, is_checked && is_right ? "checked" : "");
    if (isnan(seconds))
        report_failure(gpucore_last_error());
    if (!is_right)
        report_failure("the result differs from the reference's");

    our_output_type = ours.out.type;
    if (ours.out.data)
        memcpy(our_output, readable_bytes(ours.out, compared_bytes(ours.out)), compared_bytes(ours.out));
}

/* The element as a number that is good for measuring a distance; 16-bit floats count as their bits. */
static double value_at(const unsigned char *bytes, gpucore_type type)
{
    union {
        uint64_t integer;
        float single;
        double wide;
    } element = {0};
    memcpy(&element, bytes, bench_type_size(type));
    if (type == GPUCORE_F32)
        return element.single;
    return type == GPUCORE_F64 ? element.wide : (double)element.integer;
}

static const char *compare_with_ours(gpucore_view out)
{
    static char remark[48];
    if (!out.data || out.type != our_output_type)
        return "not compared";
    size_t size = compared_bytes(out);
    const unsigned char *theirs = readable_bytes(out, size);
    if (memcmp(theirs, our_output, size) == 0)
        return "same result";
    if (theirs[0] == UNWRITTEN && memcmp(theirs, theirs + 1, size - 1) == 0)
        return "not compared";

    double distance = 0, magnitude = 0;
    for (size_t at = 0; at < size; at += bench_type_size(out.type)) {
        distance += fabs(value_at(theirs + at, out.type) - value_at(our_output + at, out.type));
        magnitude += fabs(value_at(our_output + at, out.type));
    }
    snprintf(remark, sizeof remark, "off by %.0e", distance / magnitude);
    return remark;
}

void bench_peer(const char *name, bench_function *function, const bench_call *call)
{
    if (!function) {
        report_absent(name, "not found");
        return;
    }
    bench_call peer = prepared(call);
    clear_outputs(&peer);
    int status = run_once(function, &peer);
    if (status == 0 && peer.scratch_bytes > 0 && !peer.scratch) {
        peer.scratch =
            row_allocate(mode_uses_gpu(row_mode()) ? BENCH_DEVICE : BENCH_HOST, peer.scratch_bytes);
        status = run_once(function, &peer);
    }
    double seconds = status == 0 ? median_seconds(function, &peer) : NAN;
    if (isnan(seconds))
        report_absent(name, "the call failed");
    else
        report_peer(name, seconds, compare_with_ours(peer.out));
}

void *bench_symbol(const char *library, const char *name)
{
    /* Without its development package a library has its versioned name alone. */
    static const char *const versions[] = {"", ".13", ".12", ".0"};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        char file[128];
        snprintf(file, sizeof file, "lib%s.so%s", library, versions[i]);
        void *handle = dlopen(file, RTLD_LAZY);
        if (handle)
            return dlsym(handle, name);
    }
    return NULL;
}
