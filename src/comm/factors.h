// The arithmetic of MPI_Dims_create.
#pragma once

// Splits `product` into factors in descending order, with the least difference between the first and the
// last.
void balanced_factors(int product, int count, int *factors);
