/* Tracing: a hook on the dispatcher writes the ops that run into a graph. */
#ifndef TY_GRAPH_TRACE_H
#define TY_GRAPH_TRACE_H

#include "graph/graph.h"

#define TY_E_VALUE_READ TY_KIND("TraceError", "ValueRead")
#define TY_E_UNTRACEABLE TY_KIND("TraceError", "Untraceable")

typedef struct ty_tracer ty_tracer;

/* Starts to trace into an empty graph, with a distinct tensor for each input. With `lowers`, an op outside
 * ONNX's default domain is traced as the parts of its composite. Values are named by number. NULL after a
 * failure. */
ty_tracer *ty_trace_start(ty_graph *graph, ty_tensor *const *inputs, int count, bool lowers);

/* Makes a tensor the graph's next output. */
ty_status ty_trace_output(ty_tracer *tracer, ty_tensor *t);

void ty_trace_stop(ty_tracer *tracer);

#endif
