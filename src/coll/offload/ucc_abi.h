// The little of UCC 1's binary interface that Dunlin uses. Distributions do not package UCC's headers, and a
// build made without them must still be able to load it.
//
// Members that are never set are called `unused`; at the end of a structure they are also room for
// what later versions add, since UCC copies some structures whole.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    OFFLOAD_OK = 0,
    OFFLOAD_INPROGRESS = 1,

    OFFLOAD_ERR_NO_MESSAGE = -6
};

enum {
    OFFLOAD_COLL_TYPE_ALLGATHER = 1 << 0,
    OFFLOAD_COLL_TYPE_ALLREDUCE = 1 << 2,
    OFFLOAD_COLL_TYPE_ALLTOALL = 1 << 3,
    OFFLOAD_COLL_TYPE_BARRIER = 1 << 5,
    OFFLOAD_COLL_TYPE_BCAST = 1 << 6,
    OFFLOAD_COLL_TYPE_REDUCE = 1 << 11,
};

// Each doubling of an integer's size adds a step.
enum {
    OFFLOAD_DT_INT8 = 0 << 3,
    OFFLOAD_DT_UINT8 = 5 << 3,
    OFFLOAD_DT_FLOAT32 = 11 << 3,
    OFFLOAD_DT_FLOAT64 = 12 << 3,
    DATATYPE_STEP = 1 << 3
};

enum {
    OFFLOAD_OP_SUM,
    OFFLOAD_OP_PROD,
    OFFLOAD_OP_MAX,
    OFFLOAD_OP_MIN,
    OFFLOAD_OP_LAND,
    OFFLOAD_OP_LOR,
    OFFLOAD_OP_LXOR,
    OFFLOAD_OP_BAND,
    OFFLOAD_OP_BOR,
    OFFLOAD_OP_BXOR,
};

enum { OFFLOAD_LIB_PARAM_FIELD_THREAD_MODE = 1, OFFLOAD_THREAD_MULTIPLE = 2 };

struct offload_lib_params {
    uint64_t mask;
    int thread_mode;
    uint64_t unused[16];
};

struct offload_context_params {
    uint64_t mask;
    uint64_t unused[32];
};

struct offload_oob_coll {
    int (*allgather)(void *mine, void *all, size_t bytes, void *coll_info, void **request);
    int (*req_test)(void *request);
    int (*req_free)(void *request);
    void *coll_info;
    uint32_t n_oob_eps, oob_ep;
};

enum {
    OFFLOAD_TEAM_PARAM_FIELD_EP = 1 << 2,
    OFFLOAD_TEAM_PARAM_FIELD_EP_RANGE = 1 << 4,
    OFFLOAD_TEAM_PARAM_FIELD_OOB = 1 << 7,
    OFFLOAD_TEAM_PARAM_FIELD_ID = 1 << 11,
    OFFLOAD_COLLECTIVE_EP_RANGE_CONTIG = 0,
    TEAM_ID_MAX = (1 << 15) - 1,
};

struct offload_team_params {
    uint64_t mask;
    uint64_t unused_before_ep[3];
    uint64_t ep;
    void *unused_list;
    int ep_range;
    uint64_t unused_before_oob[2];
    struct offload_oob_coll oob;
    uint64_t unused_before_id[11];
    uint64_t id;
    uint64_t unused[16];
};

enum { OFFLOAD_COLL_ARGS_FIELD_FLAGS = 1, OFFLOAD_COLL_ARGS_FLAG_IN_PLACE = 1, OFFLOAD_MEMORY_TYPE_HOST = 0 };

struct offload_coll_buffer_info {
    void *buffer;
    uint64_t count, datatype;
    int mem_type;
    uint64_t unused; // it shares a union with a longer structure
};

struct offload_coll_args {
    uint64_t mask;
    int coll_type;
    struct offload_coll_buffer_info src, dst;
    int op;
    uint64_t flags, root;
    uint64_t unused[48];
};

struct offload_coll_req {
    int status;
};
