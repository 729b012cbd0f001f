/* Defines the classes of lock-order cycle, and the levels of --cycles. Each level reports what the
 * one before it does, and more. */
#pragma once

typedef enum { CYCLES_NONE, CYCLES_CONCURRENT, CYCLES_UNGUARDED, CYCLES_ALL } CycleFilter;

/* Why a predicted cycle might not close. */
typedef enum { CYCLE_CONCURRENT, CYCLE_ONE_THREAD, CYCLE_GATED, CYCLE_ORDERED } CycleClass;
