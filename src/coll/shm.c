#include "coll/shm.h"

bool coll_shm_try(UNUSED struct collective *call, UNUSED status *result)
{
    return false;
}
