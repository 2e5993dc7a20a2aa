#include "rows.h"

#include "vector_math.h"

#include "rows_body.h"

const ty_row_kernels TY_ISA_SYMBOL(ty_float_rows) = ROW_KERNELS;
