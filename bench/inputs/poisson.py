"""Solves a small Poisson problem by PETSc's conjugate gradients, again and again, and prints the seconds."""

import time

from petsc4py import PETSc  # type: ignore

SIDE, SOLVES = 96, 40


def main() -> None:
    matrix = PETSc.Mat().createAIJ(SIDE * SIDE, nnz=5)
    for row in range(*matrix.getOwnershipRange()):
        matrix[row, row] = 4.0
        for other in (row - SIDE, row - 1, row + 1, row + SIDE):
            if 0 <= other < SIDE * SIDE:
                matrix[row, other] = -1.0
    matrix.assemble()
    solution, source = matrix.createVecs()
    source.set(1.0)
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType("cg")
    solver.getPC().setType("jacobi")
    solver.solve(source, solution)
    start = time.perf_counter()
    for _ in range(SOLVES):
        solver.solve(source, solution)
    PETSc.Sys.Print(f"solved in {time.perf_counter() - start}")


main()
