// Which bytes of a file a rank sees. Offsets count bytes of the view, and positions those of the file.
//
//   position   0   displacement
//   file       |   | a b . . c . | d e . . f . | g h ...    the filetype, tiled; a run is "a b"
//   offset           0 1     2     3 4     5     6 7
#pragma once

#include "datatype/datatype.h"

struct view {
    int64_t displacement;
    struct datatype *filetype; // with the sizes that its values have in the file
};

// Fails unless the range lies within the largest possible file. The other functions assume that it does.
status view_check_range(const struct view *view, int64_t offset, int64_t bytes);

int64_t view_position(const struct view *view, int64_t offset);

// Whether each byte of the range lies after the one before it. Blocks may overlap, and filetypes interleave.
bool view_ascends(const struct view *view, int64_t offset, int64_t bytes);

// Of an ascending range, how many bytes lie before `position`.
int64_t view_bytes_before(const struct view *view, int64_t offset, int64_t bytes, int64_t position);

// The least [*start, *end) of the file that holds a range, or for one that does not ascend, some such span.
void view_span(const struct view *view, int64_t offset, int64_t bytes, int64_t *start, int64_t *end);

bool view_has_more_runs(const struct view *view, int64_t offset, int64_t bytes, int64_t than);

// The first offset that lies at or past the end of a file of this size.
int64_t view_end(const struct view *view, int64_t size);
