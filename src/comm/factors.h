// The arithmetic of MPI_Dims_create.
#pragma once

// Splits `product` into factors that never rise, with the least difference between the first and the last.
void balanced_factors(int product, int count, int *factors);
