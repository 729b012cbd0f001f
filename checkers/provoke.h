/* Implements --provoke, which runs the command again and delays threads at a predicted cycle's call
 * sites until the cycle closes. The deadlock that follows is found and reported like any other. */
#pragma once

#include "checkers/prediction.h"

/* Marks each Prediction that is not settled yet as settled, or as `provoke_failed`. */
void provoke_predictions(const Run *first, const GPtrArray *predictions);
