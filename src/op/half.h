// The two 16-bit floating-point formats, which the oldest supported compilers lack. Arithmetic is done in
// float, whose precision is enough for the second rounding to do no harm.
#pragma once

#include <stdint.h>

union float_bits {
    float value;
    uint32_t bits;
};

enum {
    FLOAT_INFINITY = 0x7f800000,
    FLOAT_MAGNITUDE = 0x7fffffff,
    HALF_INFINITY = 0x7c00,
    HALF_SIGN = 0x8000
};

// Drops the lowest bits, to the nearest and on a tie to the even.
static inline uint32_t shift_rounding(uint32_t bits, int shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline float half_to_float(uint16_t half)
{
    uint32_t magnitude = half & (HALF_SIGN - 1);
    union float_bits number = {.bits = magnitude << 13};
    if (magnitude >= HALF_INFINITY)
        number.bits |= FLOAT_INFINITY;
    else if (magnitude < 0x400)
        number.value = (float)magnitude * 0x1p-24F;
    else
        number.value *= 0x1p112F; // the difference between the exponents' biases
    return half & HALF_SIGN ? -number.value : number.value;
}

static inline uint16_t half_from_float(float value)
{
    union float_bits number = {value};
    uint32_t sign = number.bits >> 16 & HALF_SIGN;
    number.bits &= FLOAT_MAGNITUDE;
    if (number.bits > FLOAT_INFINITY)
        return (uint16_t)(sign | HALF_INFINITY | 0x200);
    if (number.value >= 0x1p16F)
        return (uint16_t)(sign | HALF_INFINITY);
    if (number.value >= 0x1p-14F)
        return (uint16_t)(sign | shift_rounding(number.bits - (112U << 23), 13));
    number.value += 0.5F; // its last bit is worth 2^-24, as is a subnormal half's
    return (uint16_t)(sign | (number.bits & 0x7ff));
}

static inline float bfloat_to_float(uint16_t bfloat)
{
    return (union float_bits){.bits = (uint32_t)bfloat << 16}.value;
}

static inline uint16_t bfloat_from_float(float value)
{
    uint32_t bits = (union float_bits){value}.bits;
    return (uint16_t)((bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY ? bits >> 16 | 0x40
                                                                : shift_rounding(bits, 16));
}
