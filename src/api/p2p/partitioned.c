// Partitioned sends and receives.
#include "p2p/partitioned.h"
#include "api/calls.h"
#include "api/p2p/p2p.h"

#include <inttypes.h>

// Neither side takes a wildcard, so both are checked as sends.
static status check_partitioned(const void *buf, int partitions, int64_t count, struct datatype *datatype,
                                int rank, int tag, struct comm *comm, struct message_side *side)
{
    int64_t total = count;
    if (partitions <= 0)
        return fail(MPI_ERR_ARG, "the number of partitions is %d, and must be at least 1", partitions);
    if (count > 0 && __builtin_mul_overflow(count, partitions, &total))
        return fail(MPI_ERR_COUNT, "%d partitions of %" PRId64 " elements overflow 64 bits", partitions,
                    count);
    return check_send(buf, total, datatype, rank, tag, comm, side);
}

status api_psend_init(const void *buf, int partitions, int64_t count, struct datatype *datatype, int dest,
                      int tag, struct comm *comm, UNUSED struct info *info, struct request **request)
{
    struct message_side send = {0};
    TRY(check_partitioned(buf, partitions, count, datatype, dest, tag, comm, &send));
    *request = partitioned_new_send(&send.data, partitions, send.address);
    return OK;
}

status api_precv_init(void *buf, int partitions, int64_t count, struct datatype *datatype, int source,
                      int tag, struct comm *comm, UNUSED struct info *info, struct request **request)
{
    struct message_side receive = {0};
    TRY(check_partitioned(buf, partitions, count, datatype, source, tag, comm, &receive));
    *request = partitioned_new_receive(&receive.data, partitions, receive.address);
    return OK;
}

status api_pready(int partition, struct request *request)
{
    return request_blame(request, partitioned_mark_ready(request, partition));
}

status api_pready_range(int partition_low, int partition_high, struct request *request)
{
    if (partition_low > partition_high)
        return request_blame(request,
                             fail(MPI_ERR_ARG, "the range of partitions runs backwards, from %d to %d",
                                  partition_low, partition_high));
    for (int partition = partition_low; partition <= partition_high; partition++)
        TRY(api_pready(partition, request));
    return OK;
}

status api_pready_list(int length, const int *array_of_partitions, struct request *request)
{
    TRY(request_blame(request, check_array(array_of_partitions, length, "partitions")));
    for (int i = 0; i < length; i++)
        TRY(api_pready(array_of_partitions[i], request));
    return OK;
}

status api_parrived(struct request *request, int partition, bool *flag)
{
    *flag = true;
    return request ? request_blame(request, partitioned_test_arrival(request, partition, flag)) : OK;
}
