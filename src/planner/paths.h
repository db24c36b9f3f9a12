/* Adds the custom scan's paths. */
#ifndef NN_PLANNER_PATHS_H
#define NN_PLANNER_PATHS_H

/* Installs all the planner hooks that add paths. Call once, from _PG_init. */
void nn_paths_init(void);

#endif
