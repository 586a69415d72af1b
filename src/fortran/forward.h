// The Fortran bindings need the core's hidden symbols, so they are in the C library, under names that begin
// with dunlin_fortran_. The libraries that Fortran programs link hold only stubs with the Fortran names. A
// stub jumps, so the binding sees the program's return address, which reports and profiles need.
//
// This file is included once by the generated source of each of those libraries.
#pragma once

// `dispatch` passes dunlin_fortran_dispatch the route and the addresses of the arguments, and jumps to its
// result. Fortran passes only addresses and lengths, so the floating-point registers need no saving.
#if defined(__x86_64__)
#define JUMP(target) "endbr64\n jmp " target "@PLT\n"
#define JUMP_THROUGH_ROUTE "endbr64\n jmp *2f(%rip)\n 1: endbr64\n lea 2f(%rip), %r11\n jmp dispatch\n"
#define DISPATCH                                                                                             \
    ".irp saved, r11, r9, r8, rcx, rdx, rsi, rdi\n push %\\saved\n .endr\n"                                  \
    "mov %r11, %rdi\n mov %rsp, %rsi\n lea 64(%rsp), %rdx\n call dunlin_fortran_dispatch@PLT\n"              \
    ".irp saved, rdi, rsi, rdx, rcx, r8, r9, r11\n pop %\\saved\n .endr\n jmp *%rax\n"
#elif defined(__aarch64__)
#define JUMP(target) "hint 34\n b " target "\n"
#define JUMP_THROUGH_ROUTE                                                                                   \
    "hint 34\n adrp x9, 2f\n add x9, x9, :lo12:2f\n ldr x16, [x9]\n br x16\n 1: hint 34\n b dispatch\n"
#define EACH_SAVED(op)                                                                                       \
    op " x29, x30, [sp]\n" op " x0, x1, [sp, 16]\n" op " x2, x3, [sp, 32]\n" op " x4, x5, [sp, 48]\n" op     \
       " x6, x7, [sp, 64]\n"
// clang-format off
#define DISPATCH                                                                                             \
    "sub sp, sp, 80\n" EACH_SAVED("stp")                                                                     \
    "mov x0, x9\n add x1, sp, 16\n add x2, sp, 80\n bl dunlin_fortran_dispatch\n mov x16, x0\n"              \
    EACH_SAVED("ldp") "add sp, sp, 80\n br x16\n"
// clang-format on
#endif

__asm__(".pushsection .text\n .balign 16\n dispatch:\n" DISPATCH ".popsection");

// `names` is a list with commas. They are weak, so that a profiling tool can define them.
#define STUB(names, code)                                                                                    \
    ".pushsection .text\n .balign 16\n"                                                                      \
    ".irp name, " names "\n .weak \\name\n .type \\name, %function\n \\name:\n .endr\n" code ".popsection\n"

// For a procedure that has no counterpart in C.
#define FORWARD(target, names) __asm__(STUB(names, JUMP("dunlin_fortran_" target)))

// For an MPI call. Its data is a `struct dispatch_route`, which dispatch.c describes.
#define ROUTE(target, c_name, signature, names)                                                              \
    __asm__(STUB(names, JUMP_THROUGH_ROUTE) ".pushsection .data\n .balign 8\n 2: .quad 1b, 0, 0\n"           \
                                            ".asciz \"" target "\", \"" c_name "\", \"" signature            \
                                            "\"\n .popsection")
