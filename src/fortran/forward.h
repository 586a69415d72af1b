// The Fortran bindings need the core's hidden symbols, so they are in the C library, under names that begin
// with dunlin_fortran_. The libraries that Fortran programs link only give them their Fortran names. A jump
// does that, and leaves the program's return address for reports about hangs.
#pragma once

#if defined(__x86_64__)
#define JUMP(target) "endbr64\n jmp " target "@PLT\n"
#elif defined(__aarch64__)
#define JUMP(target) "hint 34\n b " target "\n"
#endif

// `names` is a list with commas. They are weak, so that a profiling tool can define them.
#define FORWARD(target, names)                                                                               \
    __asm__(".pushsection .text\n .balign 16\n"                                                              \
            ".irp name, " names "\n .weak \\name\n .type \\name, %function\n \\name:\n .endr\n" JUMP(        \
                "dunlin_fortran_" target) ".popsection")
