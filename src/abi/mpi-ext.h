/* What programs written for Open MPI look for here. The calls are declared in mpi.h. */
#ifndef DUNLIN_MPI_EXT_H
#define DUNLIN_MPI_EXT_H

#include "mpi.h"

/* These say what is built in. MPIX_Query_cuda_support() says whether this host has a driver and a GPU. */
#define OMPI_HAVE_MPI_EXT 1
#define OMPI_HAVE_MPI_EXT_CUDA 1
#define OMPI_HAVE_MPI_EXT_FTMPI 1
#define OMPI_HAVE_MPI_EXT_ROCM 1
#define OMPI_HAVE_MPIX_COMM_ISHRINK 1
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 0

/* Open MPI's mpi.h has these without the X too. */
#define MPI_ERR_PROC_FAILED MPIX_ERR_PROC_FAILED
#define MPI_ERR_PROC_FAILED_PENDING MPIX_ERR_PROC_FAILED_PENDING
#define MPI_ERR_REVOKED MPIX_ERR_REVOKED
#ifdef MPIX_FT
#define MPI_FT MPIX_FT
#endif

#endif
