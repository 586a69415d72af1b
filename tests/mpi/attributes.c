// ranks: 2
#include "check.h"

static char letters[] = "abcd", deleted[8];

static int note_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)state;
    deleted[strlen(deleted)] = *(char *)value;
    return MPI_SUCCESS;
}

static void expect_deleted(const char *wanted)
{
    EXPECT(strcmp(deleted, wanted) == 0);
    memset(deleted, 0, sizeof deleted);
}

static int copy_as_next_letter(MPI_Comm comm, int key, void *code, void *value, void *copy, int *keep)
{
    (void)comm, (void)key;
    *(char **)copy = (char *)value + 1;
    *keep = 1;
    return *(int *)code;
}

// Attributes outlive their key, so it is freed at once.
static void attach(MPI_Comm comm, MPI_Comm_copy_attr_function *copy, void *state, char *value)
{
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(copy, note_deletion, &key, state);
    MPI_Comm_set_attr(comm, key, value);
    MPI_Comm_free_keyval(&key);
    EXPECT_EQUAL(key, MPI_KEYVAL_INVALID);
}

TEST(duplicates_get_what_the_callbacks_give_and_the_newest_is_deleted_first)
{
    MPI_Comm comm, copy;
    int code = MPI_SUCCESS;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    attach(comm, MPI_COMM_DUP_FN, NULL, letters);
    attach(comm, MPI_COMM_NULL_COPY_FN, NULL, letters + 1);
    attach(comm, copy_as_next_letter, &code, letters + 2);
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&comm);
    expect_deleted("cba");
    MPI_Comm_free(&copy);
    expect_deleted("da");
}

TEST(a_failed_copy_fails_the_duplicate_and_deletes_the_earlier_copies)
{
    MPI_Comm comm, copy;
    int code = MPI_ERR_QUOTA;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    attach(comm, MPI_COMM_DUP_FN, NULL, letters);
    attach(comm, copy_as_next_letter, &code, letters + 2);
    EXPECT_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_QUOTA);
    expect_deleted("a");
    MPI_Comm_free(&comm);
    expect_deleted("ca");
}

TEST(setting_again_deletes_the_old_value)
{
    int key = MPI_KEYVAL_INVALID, found = 0;
    char *value = NULL;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, letters);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, letters + 1);
    expect_deleted("a");
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    EXPECT(found && value == letters + 1);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    expect_deleted("b");
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    EXPECT(!found);
    MPI_Comm_free_keyval(&key);
}

static int free_own_key(MPI_Comm comm, int key, void *value, void *state)
{
    note_deletion(comm, key, value, state);
    return MPI_Comm_free_keyval(&key);
}

TEST(a_freed_key_serves_while_an_attribute_has_it)
{
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_own_key, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, letters);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, letters + 1);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    expect_deleted("ab");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, key, letters), MPI_ERR_KEYVAL);
}

static int predefined(int key)
{
    int *value = NULL, found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    EXPECT(found);
    return *value;
}

TEST(predefined_attributes_describe_the_job)
{
    EXPECT_EQUAL(predefined(MPI_TAG_UB), INT32_MAX);
    EXPECT_EQUAL(predefined(MPI_IO), MPI_ANY_SOURCE);
    EXPECT_EQUAL(predefined(MPI_APPNUM), 0);
    EXPECT(predefined(MPI_UNIVERSE_SIZE) >= size);
    EXPECT(predefined(MPI_LASTUSEDCODE) >= MPI_ERR_LASTCODE);
}

TEST(keys_serve_only_their_own_kind_of_object)
{
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    EXPECT_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, key, letters), MPI_ERR_KEYVAL);
    EXPECT_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, letters), MPI_ERR_KEYVAL);
    MPI_Type_free_keyval(&key);
}
