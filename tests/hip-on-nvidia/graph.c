// HIP's graph calls over CUDA's driver, which AMD's header does not translate. The two number their
// errors and node types alike, and differ in their structs.

#include <cuda.h>
#include <stddef.h>

// Defines a call that takes the same arguments as CUDA's.
#define SAME(hip, cuda, parameters, ...) \
    int hip parameters { return cuda(__VA_ARGS__); }

SAME(hipStreamBeginCapture, cuStreamBeginCapture, (CUstream stream, int mode), stream, mode)
SAME(hipStreamEndCapture, cuStreamEndCapture, (CUstream stream, CUgraph *graph), stream, graph)
SAME(hipStreamGetCaptureInfo_v2, cuStreamGetCaptureInfo,
     (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph, const CUgraphNode **nodes,
      size_t *count),
     stream, status, id, graph, nodes, count)
SAME(hipStreamUpdateCaptureDependencies, cuStreamUpdateCaptureDependencies,
     (CUstream stream, CUgraphNode *nodes, size_t count, unsigned flags), stream, nodes, count, flags)
SAME(hipGraphGetNodes, cuGraphGetNodes, (CUgraph graph, CUgraphNode *nodes, size_t *count), graph, nodes, count)
SAME(hipGraphClone, cuGraphClone, (CUgraph *copy, CUgraph graph), copy, graph)
SAME(hipGraphDestroy, cuGraphDestroy, (CUgraph graph), graph)
SAME(hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags,
     (CUgraphExec *ready, CUgraph graph, unsigned long long flags), ready, graph, flags)
SAME(hipGraphLaunch, cuGraphLaunch, (CUgraphExec ready, CUstream stream), ready, stream)
SAME(hipGraphExecDestroy, cuGraphExecDestroy, (CUgraphExec ready), ready)
SAME(hipGraphNodeGetType, cuGraphNodeGetType, (CUgraphNode node, CUgraphNodeType *type), node, type)
SAME(hipGraphNodeGetDependencies, cuGraphNodeGetDependencies, (CUgraphNode node, CUgraphNode *inputs, size_t *count),
     node, inputs, count)
SAME(hipGraphChildGraphNodeGetGraph, cuGraphChildGraphNodeGetGraph, (CUgraphNode node, CUgraph *graph), node, graph)
SAME(hipGraphDestroyNode, cuGraphDestroyNode, (CUgraphNode node), node)
SAME(hipGraphAddDependencies, cuGraphAddDependencies,
     (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count), graph, from, to, count)
SAME(hipGraphRemoveDependencies, cuGraphRemoveDependencies,
     (CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count), graph, from, to, count)
SAME(hipUserObjectCreate, cuUserObjectCreate,
     (CUuserObject *object, void *data, CUhostFn destructor, unsigned count, unsigned flags), object, data, destructor,
     count, flags)
SAME(hipUserObjectRelease, cuUserObjectRelease, (CUuserObject object, unsigned count), object, count)
SAME(hipGraphRetainUserObject, cuGraphRetainUserObject,
     (CUgraph graph, CUuserObject object, unsigned count, unsigned flags), graph, object, count, flags)

int hipGraphExecUpdate(CUgraphExec ready, CUgraph graph, void *culprit, void *reason) {
    CUgraphExecUpdateResultInfo details;
    return cuGraphExecUpdate(ready, graph, &details);
}

typedef struct {
    unsigned block[3];
    void **extra;
    CUfunction function;
    unsigned grid[3];
    void **arguments;
    unsigned shared_bytes;
} hipKernelNodeParams;

int hipGraphKernelNodeGetParams(CUgraphNode node, hipKernelNodeParams *out) {
    CUDA_KERNEL_NODE_PARAMS it = {0};
    int status = cuGraphKernelNodeGetParams(node, &it);
    *out = (hipKernelNodeParams){
        .block = {it.blockDimX, it.blockDimY, it.blockDimZ},
        .function = it.func,
        .grid = {it.gridDimX, it.gridDimY, it.gridDimZ},
    };
    return status;
}

int hipGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *inputs, size_t count,
                          const hipKernelNodeParams *it) {
    CUDA_KERNEL_NODE_PARAMS parameters = {
        it->function, it->grid[0],  it->grid[1],      it->grid[2],   it->block[0],
        it->block[1], it->block[2], it->shared_bytes, it->arguments, it->extra,
    };
    return cuGraphAddKernelNode(node, graph, inputs, count, &parameters);
}

// Every kernel here is a module's.
const char *hipKernelNameRefByPtr(const void *stub, CUstream stream) { return NULL; }

const char *hipKernelNameRef(CUfunction function) {
    const char *name = NULL;
    cuFuncGetName(&name, function);
    return name;
}
