/* Stream capture. A graph is the list of its work, in the order queued. */
#include "internal.h"

#include <stdlib.h>

struct CUgraphExec_st {
    work_list list;
};

static _Thread_local cudaGraph_t own_capture;
static _Thread_local enum cudaStreamCaptureMode own_mode;
static unsigned long long last_id;

cudaError_t simulator_refuse_in_capture(void)
{
    if (own_capture == NULL || own_capture->mode == cudaStreamCaptureModeRelaxed ||
        own_mode == cudaStreamCaptureModeRelaxed)
        return cudaSuccess;
    own_capture->invalid = true;
    return cudaErrorStreamCaptureUnsupported;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    const enum cudaStreamCaptureMode previous = own_mode;
    own_mode = *mode;
    *mode = previous;
    return cudaSuccess;
}

static cudaError_t begin_capture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    if (simulator_stream(stream) != stream)
        return cudaErrorStreamCaptureUnsupported;
    if (stream->capture != NULL)
        return cudaErrorIllegalState;
    own_capture = stream->capture = simulator_new(sizeof *stream->capture);
    *own_capture = (struct CUgraph_st){.origin = stream, .mode = mode, .id = ++last_id};
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    return RUNTIME_CALL(CALL_WORK, begin_capture(stream, mode));
}

static void clear(work_list *list)
{
    while (list->first != NULL) {
        work *item = list->first;
        list->first = item->next;
        free(item);
    }
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    clear(&graph->list);
    free(graph);
    return cudaSuccess;
}

static cudaError_t end_capture(cudaStream_t stream, cudaGraph_t *result)
{
    cudaGraph_t graph = simulator_stream(stream)->capture;
    *result = NULL;
    if (graph == NULL || graph->origin != stream)
        return cudaErrorIllegalState;
    simulator_leave_capture(graph);
    own_capture = NULL;
    if (graph->invalid) {
        cudaGraphDestroy(graph);
        return cudaErrorStreamCaptureInvalidated;
    }
    *result = graph;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    return RUNTIME_CALL(CALL_RELEASE, end_capture(stream, pGraph));
}

static cudaError_t capture_status(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    cudaGraph_t graph = simulator_stream(stream)->capture;
    *status = cudaStreamCaptureStatusNone;
    if (graph != NULL)
        *status = graph->invalid ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus)
{
    return RUNTIME_CALL(CALL_WAIT, capture_status(stream, pCaptureStatus));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph, unsigned long long flags)
{
    (void)flags;
    *pGraphExec = simulator_new(sizeof **pGraphExec);
    for (const work *item = graph->list.first; item != NULL; item = item->next)
        simulator_append(&(*pGraphExec)->list, item->run, item->data, item->bytes);
    return cudaSuccess;
}

static cudaError_t launch_graph(cudaGraphExec_t graph, cudaStream_t stream)
{
    cudaError_t error = cudaSuccess;
    for (const work *item = graph->list.first; item != NULL && error == cudaSuccess; item = item->next)
        error = simulator_submit(stream, item->run, item->data, item->bytes);
    return error;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    return RUNTIME_CALL(CALL_WORK, launch_graph(graphExec, stream));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    clear(&graphExec->list);
    free(graphExec);
    return cudaSuccess;
}
