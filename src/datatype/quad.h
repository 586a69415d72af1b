#pragma once

// IEEE 754's 128-bit format, which is Fortran's REAL*16 and the external form of a long double.
#ifdef __x86_64__
typedef __float128 quad;
#else
typedef long double quad;
#endif
