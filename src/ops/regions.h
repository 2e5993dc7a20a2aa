/* What the records of the ops on boxes share with their kernels. A gradient op has the attributes of its
 * forward op, and its inputs after the gradient. */
#ifndef TY_OPS_REGIONS_H
#define TY_OPS_REGIONS_H

#include "ops/op.h"

/* MaxRoiPool has the first two inputs and the first attribute. */
enum { TY_ROI_X, TY_ROI_BOXES, TY_ROI_IMAGES };
enum { TY_ROI_SCALE, TY_ROI_HEIGHT, TY_ROI_WIDTH, TY_ROI_SAMPLES, TY_ROI_MODE, TY_ROI_MAPPING };
enum { TY_ROI_AVERAGE, TY_ROI_MAX };
enum { TY_ROI_HALF_PIXEL, TY_ROI_OUTPUT_HALF_PIXEL };

#define TY_ROI_MOST_SAMPLES 4096 /* along one side of a bin */

enum { TY_NMS_BOXES, TY_NMS_SCORES, TY_NMS_MOST, TY_NMS_OVERLAP, TY_NMS_LEAST_SCORE };

#endif
