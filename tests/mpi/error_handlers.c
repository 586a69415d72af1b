// ranks: 1
#include "check.h"

static MPI_Comm handled_on;
static int handled_code;

// NOLINTNEXTLINE(readability-non-const-parameter): the standard fixes the type
static void note_error(MPI_Comm *comm, int *code, ...)
{
    handled_on = *comm;
    handled_code = *code;
}

static void set_noting_handler(MPI_Comm comm)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
}

// This one is first, as the harness sets a handler on MPI_COMM_SELF after each test.
TEST(an_error_on_no_object_goes_to_the_world_until_self_has_a_handler)
{
    int dimension = -1;
    set_noting_handler(MPI_COMM_WORLD);
    EXPECT_ERROR(MPI_Dims_create(4, 1, &dimension), MPI_ERR_DIMS);
    EXPECT(handled_on == MPI_COMM_WORLD);
    set_noting_handler(MPI_COMM_SELF);
    EXPECT_ERROR(MPI_Dims_create(4, 1, &dimension), MPI_ERR_DIMS);
    EXPECT(handled_on == MPI_COMM_SELF);
}

TEST(new_communicators_inherit_the_handler)
{
    MPI_Comm part;
    set_noting_handler(MPI_COMM_WORLD);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &part);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    EXPECT_EQUAL(MPI_Comm_call_errhandler(part, MPI_ERR_TAG), MPI_SUCCESS);
    EXPECT(handled_on == part && handled_code == MPI_ERR_TAG);
    MPI_Comm_free(&part);
}

TEST(the_error_string_gives_the_latest_cause)
{
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Comm part;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_split(MPI_COMM_WORLD, -123, 0, &part);
    EXPECT_EQUAL(MPI_Comm_split(MPI_COMM_WORLD, -456, 0, &part), MPI_ERR_ARG);
    EXPECT_EQUAL(MPI_Send(NULL, 0, MPI_INT, 9, 0, MPI_COMM_WORLD), MPI_ERR_RANK);
    MPI_Error_string(MPI_ERR_ARG, text, &length);
    EXPECT(strstr(text, "MPI_ERR_ARG") && strstr(text, "-456"));
    EXPECT_EQUAL(length, strlen(text));
}

TEST(programs_add_and_remove_classes_codes_and_strings)
{
    char text[MPI_MAX_ERROR_STRING];
    int class = 0, code = 0, length = -1, *last = NULL, found = 0;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "the mesh is tangled");
    EXPECT(class > MPI_ERR_LASTCODE && code != class && class_of(code) == class);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found);
    EXPECT(*last >= class);
    MPI_Error_string(code, text, &length);
    EXPECT(strcmp(text, "the mesh is tangled") == 0);
    MPI_Error_string(class, text, &length);
    EXPECT_EQUAL(length, 0);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Remove_error_class(class), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG);
    EXPECT_EQUAL(MPI_Remove_error_string(code), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_Remove_error_code(code), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_Remove_error_class(class), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Error_class(code, &class), MPI_ERR_ARG);
}
