#include "cpu/rows.h"

#include "one_lane.h"

#include "cpu/rows_body.h"

const ty_row_kernels ty_double_rows = ROW_KERNELS;
